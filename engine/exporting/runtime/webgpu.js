import { ARRAYS, checkLimits, padded } from "./files.js";

/** @import { Device, WebGPUPlan } from "./format.js" */

const LOST = "the device was lost; load the model again";
/** @type {GPUErrorFilter[]} */
const ERROR_FILTERS = ["out-of-memory", "internal", "validation"];

/** One compute pass for a whole run. @param {() => Promise<WebGPUPlan>} fetchPlan @returns {Promise<Device>} */
export async function openWebGPU(fetchPlan) {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("this browser offers no WebGPU adapter, which also needs HTTPS or localhost");
  const plan = await fetchPlan();
  checkLimits(plan.limits, (name) => Reflect.get(adapter.limits, name));
  const device = await adapter.requestDevice({ requiredLimits: plan.limits });
  const { STORAGE, UNIFORM, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  let failure = "";
  device.lost.then(({ message }) => (failure = `${LOST} (${message})`));
  openScopes();
  const buffers = plan.buffers.map((size) => device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST }));
  /** @type {GPUBuffer} */
  let uniformBuffer;
  /** @type {{ pipeline: GPUComputePipeline, group: GPUBindGroup, grid: number[] }[]} */
  let dispatches;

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
      entries: types.map((type, binding) => ({ binding, visibility: GPUShaderStage.COMPUTE, buffer: { type } })),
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

  return {
    async prepare({ words, offsets }, onCompiled) {
      uniformBuffer = device.createBuffer({ size: words.byteLength, usage: UNIFORM | COPY_DST });
      const programs = await Promise.all(plan.programs.map((code) => compile(code).finally(onCompiled)));
      dispatches = plan.launches.map(({ program, grid, reads, writes, uniforms }, n) => {
        const windows = [...writes, ...reads].map((number, place, all) => {
          const offset = all.slice(0, place).filter((other) => other === number).length * plan.window;
          return { buffer: buffers[number], offset, size: Math.min(plan.buffers[number] - offset, plan.window) };
        });
        const resources = [{ buffer: uniformBuffer, offset: offsets[n], size: uniforms.length * 4 }, ...windows];
        const { layout, pipeline } = programs[program];
        const entries = resources.map((resource, binding) => ({ binding, resource }));
        return { pipeline, group: device.createBindGroup({ layout, entries }), grid };
      });
    },
    write: (buffer, bytes) => device.queue.writeBuffer(buffers[buffer], 0, padded(bytes, 4)),
    setUniforms: (words) => device.queue.writeBuffer(uniformBuffer, 0, words),
    launch() {
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      for (const { pipeline, group, grid } of dispatches) {
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, group);
        pass.dispatchWorkgroups(grid[0], grid[1]);
      }
      pass.end();
      device.queue.submit([encoder.finish()]);
    },
    async read(buffer, dtype, quads) {
      const size = quads * 4 * ARRAYS[dtype].BYTES_PER_ELEMENT;
      const staging = device.createBuffer({ size, usage: MAP_READ | COPY_DST });
      const encoder = device.createCommandEncoder();
      encoder.copyBufferToBuffer(buffers[buffer], 0, staging, 0, size);
      device.queue.submit([encoder.finish()]);
      await staging.mapAsync(GPUMapMode.READ).catch((cause) => {
        throw new Error(`webgpu: ${LOST}`, { cause });
      });
      const data = new ARRAYS[dtype](staging.getMappedRange().slice(0));
      staging.destroy();
      return data;
    },
    check,
    dispose: () => device.destroy(),
  };
}
