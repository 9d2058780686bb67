// The model that a page holds: its weights and state on a device, and its calls in order.

import { fetchBytes } from "./files.js";
import { chooseVariant, evaluate, findLengths } from "./lengths.js";
import { makePool, makeReplay, scalarsOf } from "./replay.js";
import { ARRAYS, bytesOf, checkLength, conform, download, lengthOf, toHalf } from "./tensors.js";

/** @import { Backend, AnyData, Model, Output } from "../page/model.js" */
/** @import { Block, Device, Manifest, Plans, Tensor } from "./format.js" */

/** @param {string} takes @param {Tensor[]} tensors @param {unknown} given */
function checkCount(takes, tensors, given) {
  if (!Array.isArray(given) || given.length !== tensors.length) {
    throw new TypeError(`${takes}: [${tensors.map((x) => x.name).join(", ")}]`);
  }
}

/** @param {Tensor} tensor */
function describe({ name, dtype, shape }) {
  const info = { name, dtype, shape: shape.map((size) => (typeof size === "number" ? size : -1)) };
  return info.shape.includes(-1) ? { ...info, axes: shape.map((x) => (typeof x === "string" ? x : null)) } : info;
}

/** Uploads the weights, each once for all variants, and returns them by their offsets.
 * @param {Manifest} manifest @param {Plans} plans @param {Device} device @param {ReturnType<typeof makePool>} pool
 * @param {Uint8Array} bytes */
function uploadWeights({ variants }, plans, device, pool, bytes) {
  /** @type {Record<number, Block>} */
  const weights = {};
  for (const [number, { operands }] of variants.entries()) {
    for (const [buffer, operand] of operands.entries()) {
      if (!("weights" in operand) || weights[operand.weights[0]]) continue;
      weights[operand.weights[0]] = pool.take(plans.variants[number].buffers[buffer]);
      device.write(weights[operand.weights[0]], new Uint8Array(bytes.buffer, ...operand.weights));
    }
  }
  return weights;
}

/** Copies, so that the file of weights need not be kept. @param {Manifest} manifest @param {Uint8Array} bytes */
const initialState = ({ state }, bytes) => state.map(({ initial: x }) => x && bytes.slice(x[0], x[0] + x[1]));

/** @param {Backend} backend @param {Manifest} manifest @param {Plans} plans @param {Device} device
 * @param {Uint8Array} weightBytes @param {URL} exampleUrl @returns {Model<AnyData>} */
export function makeModel(backend, manifest, plans, device, weightBytes, exampleUrl) {
  const { inputs, outputs, state } = manifest;
  const pool = makePool(device);
  const weights = uploadWeights(manifest, plans, device, pool, weightBytes);
  const initial = initialState(manifest, weightBytes);
  const readBacks = { kinds: [...manifest.readBacks], count: 0 };
  const replay = makeReplay(device, plans, () => readBacks.count++);
  const held = plans.state.map(pool.take);
  const sizeOf = (/** @type {Tensor} */ x) => lengthOf(x.dtype, /** @type {number[]} */ (x.shape));
  let isDisposed = false;
  /** @type {Promise<unknown>} */
  let latest = Promise.resolve();

  function checkOpen() {
    if (isDisposed) throw new Error("the model was disposed; load it again");
  }

  /** A call waits only until the one before it has queued its work and its reads.
   * @template T @param {() => Promise<T>[] | Promise<Promise<T>[]>} queue */
  async function inTurn(queue) {
    const queued = latest.then(checkOpen).then(queue);
    latest = queued.catch(() => {});
    const reads = queued.then((each) => Promise.all(each));
    const settled = reads.catch(() => {});
    await latest;
    // A call that fails does nothing, and a read may then give zeros. If it fails too, the check knows why.
    await Promise.all([device.check(), settled]).finally(checkOpen);
    return reads;
  }

  /** @param {(Uint8Array | null)[]} values */
  function setState(values) {
    for (const [n, x] of state.entries()) {
      const width = x.dtype === "float16" ? 2 : ARRAYS[x.dtype].BYTES_PER_ELEMENT;
      if (sizeOf(x)) device.write(held[n], values[n] ?? new Uint8Array(sizeOf(x) * width));
    }
    return [];
  }

  /** @param {number} number @param {AnyData[]} arrays @param {number[]} lengths @returns {Promise<Promise<Output<AnyData>>[]>} */
  async function queueRun(number, arrays, lengths) {
    const [{ operands, shapes }, plan] = [manifest.variants[number], plans.variants[number]];
    const used = [...held];
    const blocks = plan.buffers.map((storage, buffer) => {
      const operand = operands[buffer] ?? {};
      if ("weights" in operand) return weights[operand.weights[0]];
      if ("state" in operand) return held[operand.state];
      const block = pool.take(storage);
      if ("input" in operand) device.write(block, bytesOf(arrays[operand.input]));
      used.push(block);
      return block;
    });
    await replay(plan, blocks, scalarsOf(plan, arrays, lengths));
    for (const [n, result] of plan.results.slice(outputs.length).entries()) if (result) held[n] = blocks[result.buffer];
    pool.give(used.filter((block) => !held.includes(block)));
    return outputs.map(async ({ dtype }, n) => {
      const [shape, result] = [shapes[n].map((size) => evaluate(size, lengths)), plan.results[n]];
      if (!result) return { data: new ARRAYS[dtype](0), shape };
      const stored = dtype === "float16" ? "float32" : dtype;
      return { data: await download(device, blocks[result.buffer], stored, lengthOf(dtype, shape), result), shape };
    });
  }

  setState(initial);
  // The example's buffers are made now, so that a device without room for them fails to load.
  const [{ operands }, { buffers }] = [manifest.variants[0], plans.variants[0]];
  pool.give(buffers.filter((_, n) => !operands[n] || "input" in operands[n]).map(pool.take));

  return {
    backend,
    inputs: inputs.map(describe),
    outputs: outputs.map(describe),
    state: state.map(describe),
    lengths: manifest.lengths.map((length) => ({ ...length })),
    readBacks,
    async run(given = []) {
      checkOpen();
      checkCount(`run takes an array of ${inputs.length} inputs`, inputs, given);
      const copies = inputs.map((tensor, n) => conform("input", tensor, given[n]));
      const lengths = findLengths(manifest, copies);
      const number = chooseVariant(manifest, lengths);
      const arrays = copies.map(({ data }) => data);
      return inTurn(() => queueRun(number, arrays, lengths));
    },
    readState: () =>
      inTurn(() =>
        state.map(async (x, n) => ({
          data: await download(device, held[n], x.dtype, sizeOf(x)),
          shape: x.shape.map(Number),
        })),
      ),
    async reset(given = state.map(() => null)) {
      checkCount(`reset takes nothing, or an array of ${state.length} values`, state, given);
      const values = state.map((x, n) => {
        if (given[n] === null || given[n] === undefined) return initial[n];
        const { data } = conform("state", x, given[n]);
        checkLength("state", x, x.shape.map(Number), data);
        return bytesOf(x.dtype === "float16" ? Uint16Array.from(/** @type {Float32Array} */ (data), toHalf) : data);
      });
      await inTurn(() => setState(values));
    },
    async example() {
      const { buffer } = await fetchBytes(exampleUrl, manifest.exampleBytes);
      // Equal arrays share their bytes in the file, and a page may write to one.
      const copy = (/** @type {Tensor} */ { dtype, example: [start, size] }) =>
        new ARRAYS[dtype](buffer.slice(start, start + size));
      return {
        inputs: inputs.map((x) => (x.exampleShape ? { data: copy(x), shape: [...x.exampleShape] } : copy(x))),
        outputs: outputs.map(copy),
        state: state.map(copy),
      };
    },
    dispose() {
      isDisposed = true;
      device.dispose();
    },
  };
}
