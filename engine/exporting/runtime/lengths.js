// A run's lengths: finding them in its inputs, and the variant that serves them.

import { checkLength, label, lengthOf } from "./tensors.js";

/** @import { AnyData } from "../page/model.js" */
/** @import { Formula, Manifest, Tensor } from "./format.js" */

/** @param {Formula} formula @param {number[]} lengths @returns {number} */
export function evaluate(formula, lengths) {
  if (typeof formula === "number") return formula;
  if ("length" in formula && !Array.isArray(formula)) return lengths[formula.length];
  if ("floor" in formula) return Math.floor(evaluate(formula.floor, lengths) / formula.over);
  let sum = 0;
  for (const factors of formula)
    sum += factors.reduce((/** @type {number} */ a, /** @type {Formula} */ b) => a * evaluate(b, lengths), 1);
  return sum;
}

/** In the manifest's order. An input without a shape tells a length if only one of its axes is unknown.
 * @param {Manifest} manifest @param {{ data: AnyData, shape?: number[] }[]} given */
export function findLengths({ inputs, lengths }, given) {
  /** @type {Map<unknown, number>} */
  const known = new Map();
  const sizesOf = (/** @type {Tensor} */ { shape }) => shape.map((n) => known.get(n) ?? n);
  /** @param {Tensor} tensor @param {unknown} name @param {number} value */
  function learn(tensor, name, value) {
    const length = lengths.find((x) => x.name === name);
    if (!length) return;
    const { min, max } = length;
    if (value < min || value > max) throw new RangeError(`"${name}" must be from ${min} to ${max}, not ${value}`);
    if ((known.get(name) ?? value) !== value) {
      throw new RangeError(`input ${label(tensor)} makes "${name}" ${value}, but it is already ${known.get(name)}`);
    }
    known.set(name, value);
  }
  for (const [n, tensor] of inputs.entries()) {
    learn(tensor, tensor.length, Number(given[n].data[0]));
    for (const [axis, size] of given[n].shape?.entries() ?? []) learn(tensor, tensor.shape[axis], size);
  }
  for (const _ of lengths) {
    for (const [n, tensor] of inputs.entries()) {
      const sizes = sizesOf(tensor);
      const open = sizes.filter((size) => typeof size === "string");
      if (open.length !== 1) continue;
      const each = lengthOf(
        tensor.dtype,
        sizes.filter((size) => typeof size === "number"),
      );
      const { length } = given[n].data;
      if (length % each) {
        throw new RangeError(`input ${label(tensor)} must have a multiple of ${each} elements, not ${length}`);
      }
      learn(tensor, open[0], length / each);
    }
  }
  for (const [n, tensor] of inputs.entries()) {
    const sizes = sizesOf(tensor);
    if (!sizes.every((size) => typeof size === "number")) {
      throw new TypeError(`input ${label(tensor)} has several lengths to tell; give it as { data, shape }`);
    }
    checkLength("input", tensor, sizes, given[n].data);
  }
  return lengths.map(({ name }) => Number(known.get(name)));
}

/** @param {Manifest} manifest @param {number[]} values */
export function chooseVariant({ lengths, variants }, values) {
  const number = variants.findIndex(
    ({ ranges, guards }) =>
      ranges.every(([least, most], n) => least <= values[n] && values[n] <= most) &&
      guards.every(([formula, test]) => {
        const value = evaluate(formula, values);
        return test === ">=" ? value >= 0 : (value === 0) === (test === "==");
      }),
  );
  if (number >= 0) return number;
  const shown = lengths.map(({ name }, n) => `"${name}" = ${values[n]}`).join(", ");
  throw new RangeError(`no plan serves ${shown}, since the exported function raises an error there`);
}
