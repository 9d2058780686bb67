import { ARRAYS, fetchBytes, fetchJson } from "./files.js";
import { openWebGL } from "./webgl.js";
import { openWebGPU } from "./webgpu.js";

/** @import { Backend, Data, LoadOptions, Model } from "../page/model.js" */
/** @import { Device, Manifest, Plan, Result, Tensor, Uniforms } from "./format.js" */

const VERSION = 1;
const OPENERS = { webgpu: openWebGPU, webgl: openWebGL };

/** @param {LoadOptions} [options] @returns {Promise<Model>} */
export async function load({ backend, base = new URL(".", import.meta.url), onProgress } = {}) {
  if (backend !== undefined && !Object.hasOwn(OPENERS, backend)) {
    throw new TypeError(`unknown backend "${backend}"; use "webgpu" or "webgl", or leave it out`);
  }
  const file = (/** @type {string} */ name) => new URL(name, new URL(`${base}`.replace(/\/?$/, "/"), location.href));
  /** @type {Manifest} */
  const manifest = await fetchJson(file("export.json"));
  if (!(manifest?.version <= VERSION)) {
    throw new Error(`the export has format version ${manifest?.version}, but this model.js reads up to ${VERSION}`);
  }
  const total = manifest.weightBytes;
  const weights = fetchBytes(file("weights.bin"), total, (done) => onProgress?.({ stage: "download", done, total }));
  weights.catch(() => {}); // it is awaited once a device is open
  const failures = [];
  for (const name of backend ? [backend] : /** @type {Backend[]} */ (Object.keys(OPENERS))) {
    /** @type {Plan | undefined} */
    let plan;
    let device;
    try {
      device = await OPENERS[name](async () => (plan = await fetchJson(file(`${name}.json`))));
    } catch (error) {
      failures.push(`${name}: ${error instanceof Error ? error.message : error}`);
    }
    if (!device || !plan) continue;
    try {
      const uniforms = layOutUniforms(plan);
      const compiled = { stage: /** @type {const} */ ("compile"), done: 0, total: plan.programs.length };
      const prepared = device.prepare(uniforms, () => onProgress?.({ ...compiled, done: ++compiled.done }));
      const [bytes] = await Promise.all([weights, prepared]);
      for (const [buffer, operand] of manifest.operands.entries()) {
        if ("weights" in operand) device.write(buffer, new Uint8Array(bytes.buffer, ...operand.weights));
      }
      device.setUniforms(uniforms.words);
      await device.check();
      return makeModel(name, manifest, plan, device, uniforms, file("example.bin"));
    } catch (error) {
      device.dispose();
      throw error;
    }
  }
  throw new Error(`no backend is available. ${failures.join("; ")}`);
}

/** Blocks start at multiples of 256 bytes, the most that either standard may demand. @param {Plan} plan */
function layOutUniforms(plan) {
  const lengths = plan.launches.map(({ uniforms }) => Math.ceil(uniforms.length / 64) * 64);
  /** @type {Uniforms} */
  const all = { words: new Uint32Array(lengths.reduce((a, b) => a + b, 4)), offsets: [], scalars: [] };
  let start = 0;
  for (const [n, { uniforms }] of plan.launches.entries()) {
    all.offsets.push(start * 4);
    for (const [place, word] of uniforms.entries()) {
      if (typeof word === "number") all.words[start + place] = word;
      else all.scalars.push([start + place, word.input]);
    }
    start += lengths[n];
  }
  return all;
}

/** @param {Tensor} tensor */
const lengthOf = ({ dtype, shape }) => shape.reduce((a, b) => a * b, dtype === "complex64" ? 2 : 1);

/** @param {Tensor} tensor @param {any} given @returns {Data} */
function conform(tensor, given) {
  const Elements = ARRAYS[tensor.dtype];
  const isNumber = typeof given === "number" && !tensor.shape.length;
  const data = isNumber ? Elements.of(given) : given;
  const type = ArrayBuffer.isView(data) ? Reflect.get(data, Symbol.toStringTag) : (data?.constructor?.name ?? data);
  const input = `input "${tensor.name}" (${tensor.dtype} [${tensor.shape}])`;
  if (isNumber && Elements !== Float32Array && data[0] !== Math.trunc(given)) {
    throw new RangeError(`${input} cannot hold ${given}`);
  }
  if (`${type}`.replace("Clamped", "") !== Elements.name || !ArrayBuffer.isView(data)) {
    throw new TypeError(`${input} must be of type ${Elements.name}, not ${type}`);
  }
  const { length } = /** @type {Data} */ (data);
  if (length !== lengthOf(tensor)) throw new RangeError(`${input} must have length ${lengthOf(tensor)}, not ${length}`);
  return /** @type {Data} */ (data);
}

/** Reads quads, which are tiles of a stack of matrices, in row-major order.
 * @param {Device} device @param {Tensor} tensor @param {Result | null} result */
async function download(device, tensor, result) {
  const data = new ARRAYS[tensor.dtype](lengthOf(tensor));
  if (!result) return data;
  const [[matrices, rows, columns], [height, width]] = [result.shape, result.tile];
  const [down, across] = [Math.ceil(rows / height), Math.ceil(columns / width)];
  const stored = await device.read(result.buffer, tensor.dtype, matrices * down * across);
  for (let line = 0; line < matrices * rows; line++) {
    const row = line % rows;
    const start = (Math.floor(line / rows) * down + Math.floor(row / height)) * across * 4 + (row % height) * width;
    if (height === 1) data.set(stored.subarray(start, start + columns), line * columns);
    else for (let x = 0; x < columns; x++) data[line * columns + x] = stored[start + (x >> 1) * 4 + (x & 1)];
  }
  return data;
}

/** @param {Backend} backend @param {Manifest} manifest @param {Plan} plan @param {Device} device
 * @param {Uniforms} uniforms @param {URL} exampleUrl @returns {Model} */
function makeModel(backend, { inputs, outputs, operands, exampleBytes }, plan, device, uniforms, exampleUrl) {
  const describe = (/** @type {Tensor} */ { name, dtype, shape }) => ({ name, dtype, shape: [...shape] });
  let isDisposed = false;
  function checkOpen() {
    if (isDisposed) throw new Error("the model was disposed; load it again");
  }
  return {
    backend,
    inputs: inputs.map(describe),
    outputs: outputs.map(describe),
    async run(given) {
      checkOpen();
      if (!Array.isArray(given) || given.length !== inputs.length) {
        throw new TypeError(`run takes an array of ${inputs.length} inputs: [${inputs.map((x) => x.name).join(", ")}]`);
      }
      const arrays = inputs.map((tensor, n) => conform(tensor, given[n]));
      for (const [buffer, operand] of operands.entries()) {
        const data = "input" in operand && arrays[operand.input];
        if (data) device.write(buffer, new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
      }
      for (const [place, n] of uniforms.scalars) {
        const words =
          ARRAYS[inputs[n].dtype] === Float32Array ? new Float32Array(uniforms.words.buffer) : uniforms.words;
        words[place] = arrays[n][0];
      }
      if (uniforms.scalars.length) device.setUniforms(uniforms.words);
      device.launch();
      const reads = Promise.all(outputs.map((tensor, n) => download(device, tensor, plan.results[n])));
      // A call that fails does nothing, and a read may then give zeros. If it fails too, the check knows why.
      await Promise.all([device.check(), reads.catch(() => {})]).finally(checkOpen);
      return (await reads).map((data, n) => ({ data, shape: [...outputs[n].shape] }));
    },
    async example() {
      const { buffer } = await fetchBytes(exampleUrl, exampleBytes);
      const view = (/** @type {Tensor} */ x) => new ARRAYS[x.dtype](buffer, x.example[0], lengthOf(x));
      return { inputs: inputs.map(view), outputs: outputs.map(view) };
    },
    dispose() {
      isDisposed = true;
      device.dispose();
    },
  };
}
