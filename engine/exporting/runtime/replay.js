// Running a plan: its blocks, its scalars and its loops.

import { evaluate } from "./lengths.js";
import { bytesOf } from "./tensors.js";

/** @import { AnyData } from "../page/model.js" */
/** @import { Block, Call, Device, Plan, Plans, Step, Storage } from "./format.js" */

/** The uniforms of one submission. A block starts at a multiple of 256 bytes, the most that a standard may demand. */
export const PAGE_BYTES = 2 ** 18;

/** Blocks that no run is using. What is given back is taken again in the same order, so bindings recur.
 * @param {Device} device */
export function makePool(device) {
  /** @type {Record<string, Block[]>} */
  const idle = {};
  let count = 0;
  const shelf = (/** @type {Storage} */ storage) => (idle[JSON.stringify(storage)] ??= []);
  return {
    /** @param {Storage} storage @returns {Block} */
    take: (storage) => shelf(storage).pop() ?? { id: count++, storage, memory: device.allocate(storage) },
    /** @param {Block[]} blocks */
    give(blocks) {
      for (const block of blocks.sort((a, b) => b.id - a.id)) shelf(block.storage).push(block);
    },
  };
}

/** The 32 bits of each. @param {Plan} plan @param {AnyData[]} inputs @param {number[]} lengths */
export function scalarsOf({ scalars }, inputs, lengths) {
  return Int32Array.from(scalars, (source) => {
    if (typeof source === "number") return source;
    if ("formula" in source) return evaluate(source.formula, lengths);
    const data = inputs[source.input];
    return data instanceof Float32Array ? new Int32Array(bytesOf(data.slice(0, 1)).buffer)[0] : Number(data[0]);
  });
}

/** Returns what queues a plan's steps. Loops leave its blocks in other places, and it may run only once at a time.
 * @param {Device} device @param {Plans} plans @param {() => void} onReadBack */
export function makeReplay(device, { launches }, onReadBack) {
  const words = new Uint32Array(PAGE_BYTES / 4);
  /** @type {Call[]} */
  let calls = [];
  let used = 0;
  let work = 0; // queued since the last wait, by this run or earlier ones

  function submit() {
    if (calls.length) device.submit(words.subarray(0, used), calls);
    [calls, used] = [[], 0];
  }

  /** @param {Block} block @param {"bool" | "int32"} dtype */
  async function readBack(block, dtype) {
    submit();
    onReadBack();
    // After a failure a read may give anything, and a loop might never end.
    const read = device.read(block, dtype, 1);
    await Promise.all([device.check(), read.catch(() => {})]);
    work = 0;
    return (await read)[0];
  }

  /** @param {Step[]} steps @param {Block[]} blocks @param {Int32Array} scalars */
  async function follow(steps, blocks, scalars) {
    for (const step of steps) {
      if (typeof step === "number") {
        const launch = launches[step];
        const { uniforms, share = 0 } = launch;
        if ((work && work + share > 1) || used + uniforms.length > words.length) {
          // A watchdog may time all that is queued as one, and a long loop must not hold up the page.
          submit();
          await device.finished();
          work = 0;
        }
        const bound = [...launch.writes, ...launch.reads].map((number) => blocks[number]);
        calls.push({ number: step, launch, blocks: bound, offset: used * 4 });
        for (const word of uniforms) words[used++] = typeof word === "number" ? word : scalars[word.scalar];
        used = Math.ceil(used / 64) * 64;
        work += share;
        continue;
      }
      const { count, condition, counter, swaps } = step;
      const trips = "scalar" in count ? scalars[count.scalar] : await readBack(blocks[count.buffer], "int32");
      for (let trip = 0; trip < trips; trip++) {
        if (condition !== null && !(await readBack(blocks[condition], "bool"))) break;
        scalars[counter] = trip;
        await follow(step.steps, blocks, scalars);
        for (const [a, b] of swaps) [blocks[a], blocks[b]] = [blocks[b], blocks[a]];
      }
    }
  }

  return async (/** @type {Plan} */ plan, /** @type {Block[]} */ blocks, /** @type {Int32Array} */ scalars) => {
    await follow(plan.steps, blocks, scalars);
    submit();
  };
}
