import { checkLimits, padded } from "./files.js";
import { PAGE_BYTES } from "./replay.js";
import { ARRAYS, fromHalf } from "./tensors.js";

/** @import { Call, Device, Plans } from "./format.js" */

const LOST = "the device was lost; load the model again";
/** @type {GPUErrorFilter[]} */
const ERROR_FILTERS = ["out-of-memory", "internal", "validation"];

/** One compute pass for each submission.
 * @param {() => Promise<Plans>} fetchPlans @returns {Promise<Device<number, GPUBuffer>>} */
export async function openWebGPU(fetchPlans) {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("this browser offers no WebGPU adapter, which also needs HTTPS or localhost");
  const plans = await fetchPlans();
  checkLimits(plans.limits, (name) => Reflect.get(adapter.limits, name));
  const device = await adapter.requestDevice({ requiredLimits: plans.limits });
  const { STORAGE, UNIFORM, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  let failure = "";
  device.lost.then(({ message }) => (failure = `${LOST} (${message})`));
  openScopes();
  const uniformBuffer = device.createBuffer({ size: PAGE_BYTES, usage: UNIFORM | COPY_DST });
  /** @type {{ layout: GPUBindGroupLayout, pipeline: GPUComputePipeline }[]} */
  let programs;
  /** @type {Map<string, GPUBindGroup>} */
  const groups = new Map();

  function openScopes() {
    for (const filter of ERROR_FILTERS) device.pushErrorScope(filter);
  }

  /** Rejects if any call so far has failed. An "uncapturederror" event may come late, or never. */
  async function check() {
    const popped = ERROR_FILTERS.map(() => device.popErrorScope().catch(() => null));
    openScopes();
    // Out of memory goes first, since it makes every later use of the buffer invalid.
    for (const error of await Promise.all(popped.reverse())) failure ||= error?.message ?? "";
    if (failure) throw new Error(`webgpu: ${failure}`);
  }

  /** @param {string} code */
  async function compile(code) {
    const types = [...code.matchAll(/var<(uniform|storage, read(?:_write)?)>/g)].map(([, space]) =>
      space === "uniform" ? space : space.endsWith("write") ? "storage" : "read-only-storage",
    );
    const layout = device.createBindGroupLayout({
      entries: types.map((type, binding) => ({
        binding,
        visibility: GPUShaderStage.COMPUTE,
        buffer: { type, hasDynamicOffset: type === "uniform" },
      })),
    });
    const module = device.createShaderModule({ code });
    const pipeline = await device
      .createComputePipelineAsync({
        layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
        compute: { module, entryPoint: "main" },
      })
      .catch(async (error) => {
        await check(); // the module's own error names the line
        throw new Error(`webgpu: ${error.message}`);
      });
    return { layout, pipeline };
  }

  /** @param {Call<number, GPUBuffer>} call */
  function groupFor({ number, launch, blocks }) {
    const key = `${number} ${blocks.map(({ id }) => id)}`;
    const known = groups.get(key);
    if (known) return known;
    const [numbers, window] = [[...launch.writes, ...launch.reads], Number(plans.window)];
    const windows = blocks.map(({ storage, memory }, place) => {
      const offset = numbers.slice(0, place).filter((other) => other === numbers[place]).length * window;
      return { buffer: memory, offset, size: Math.min(storage - offset, window) };
    });
    const resources = [{ buffer: uniformBuffer, size: launch.uniforms.length * 4 }, ...windows];
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    const group = device.createBindGroup({ layout: programs[launch.program].layout, entries });
    if (groups.size > 16 * plans.launches.length) groups.clear();
    groups.set(key, group);
    return group;
  }

  return {
    async prepare(onCompiled) {
      programs = await Promise.all(plans.programs.map((code) => compile(code).finally(onCompiled)));
    },
    allocate: (size) => device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST }),
    write: ({ memory }, bytes) => device.queue.writeBuffer(memory, 0, padded(bytes, 4)),
    submit(words, calls) {
      device.queue.writeBuffer(uniformBuffer, 0, words);
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      for (const call of calls) {
        pass.setPipeline(programs[call.launch.program].pipeline);
        pass.setBindGroup(0, groupFor(call), [call.offset]);
        pass.dispatchWorkgroups(call.launch.grid[0], call.launch.grid[1]);
      }
      pass.end();
      device.queue.submit([encoder.finish()]);
    },
    finished: () => device.queue.onSubmittedWorkDone().then(check, check),
    async read({ memory }, dtype, quads) {
      const Elements = dtype === "float16" ? Uint16Array : ARRAYS[dtype];
      const size = quads * 4 * Elements.BYTES_PER_ELEMENT;
      const staging = device.createBuffer({ size, usage: MAP_READ | COPY_DST });
      const encoder = device.createCommandEncoder();
      encoder.copyBufferToBuffer(memory, 0, staging, 0, size);
      device.queue.submit([encoder.finish()]);
      await staging.mapAsync(GPUMapMode.READ).catch((cause) => {
        throw new Error(`webgpu: ${LOST}`, { cause });
      });
      const data = new Elements(staging.getMappedRange().slice(0));
      staging.destroy();
      return dtype === "float16" ? Float32Array.from(data, fromHalf) : data;
    },
    check,
    dispose: () => device.destroy(),
  };
}
