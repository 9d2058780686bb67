// Elements on their way between a page's typed arrays and a device's quads.

/** @import { AnyData, DType } from "../page/model.js" */
/** @import { Block, Device, Layout, Tensor } from "./format.js" */

/** @type {Record<DType, any>} */
export const ARRAYS = {
  bool: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  float16: Float32Array,
  float32: Float32Array,
  complex64: Float32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  float64: Float64Array,
  complex128: Float64Array,
};

/** @param {DType} dtype @param {readonly number[]} shape */
export const lengthOf = (dtype, shape) => shape.reduce((a, b) => a * b, dtype.startsWith("complex") ? 2 : 1);

/** @param {Tensor} tensor */
export const label = ({ name, dtype, shape }) => `"${name}" (${dtype} [${shape}])`;

/** @param {AnyData | Uint16Array} data */
export const bytesOf = (data) => new Uint8Array(data.buffer, data.byteOffset, data.byteLength);

/** An integer loses its fraction, but must fit. @param {string} what @param {any} Elements @param {number | bigint} x */
function oneElement(what, Elements, x) {
  if (Elements.name.startsWith("Float")) return Elements.of(Number(x));
  const whole = typeof x === "bigint" ? x : Number.isFinite(x) ? BigInt(Math.trunc(x)) : null;
  const data = Elements.of(Elements.name.startsWith("Big") ? (whole ?? 0n) : Number(whole));
  if (BigInt(data[0]) !== whole) throw new RangeError(`${what} cannot hold ${x}`);
  return data;
}

/** A copy of the elements, with their shape if one was given.
 * @param {string} role @param {Tensor} tensor @param {any} given @returns {{ data: AnyData, shape?: number[] }} */
export function conform(role, tensor, given) {
  const Elements = ARRAYS[tensor.dtype];
  const what = `${role} ${label(tensor)}`;
  const isNumber = ["number", "bigint"].includes(typeof given) && !tensor.shape.length;
  const data = isNumber ? oneElement(what, Elements, given) : (given?.data ?? given);
  const type = ArrayBuffer.isView(data) ? Reflect.get(data, Symbol.toStringTag) : (data?.constructor?.name ?? data);
  if (`${type}`.replace("Clamped", "") !== Elements.name || !ArrayBuffer.isView(data)) {
    throw new TypeError(`${what} must be of type ${Elements.name}, not ${type}`);
  }
  const shape = given.shape;
  const fits = (/** @type {any} */ n, /** @type {number} */ axis) =>
    Number.isInteger(n) && (typeof tensor.shape[axis] === "string" || n === tensor.shape[axis]);
  if (shape !== undefined && !(Array.isArray(shape) && shape.length === tensor.shape.length && shape.every(fits))) {
    throw new RangeError(`${what} cannot have the shape ${JSON.stringify(shape)}`);
  }
  return { data: new Elements(/** @type {AnyData} */ (data)), shape };
}

/** @param {string} role @param {Tensor} tensor @param {readonly number[]} shape @param {AnyData} data */
export function checkLength(role, tensor, shape, { length }) {
  const wanted = lengthOf(tensor.dtype, shape);
  if (length !== wanted) throw new RangeError(`${role} ${label(tensor)} must have length ${wanted}, not ${length}`);
}

/** The bits of the nearest float16, with ties to even. @param {number} x */
export function toHalf(x) {
  if (Number.isNaN(x)) return 0x7e00;
  const size = Math.min(Math.abs(x), 65536);
  const exponent = Math.max(31 - Math.clz32(size * 2 ** 14), 0);
  const steps = size * 2 ** (24 - exponent);
  const rounded = steps % 2 === 0.5 ? Math.floor(steps) : Math.round(steps);
  return (x < 0 || Object.is(x, -0) ? 0x8000 : 0) | (exponent * 1024 + rounded);
}

/** @param {number} bits */
export function fromHalf(bits) {
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  const size = exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24;
  return (bits >> 15 ? -1 : 1) * (exponent < 31 ? size : fraction ? Number.NaN : Number.POSITIVE_INFINITY);
}

/** A device holds a 64-bit number as two words.
 * @param {Device} device @param {Block} block @param {DType} dtype @param {number} quads @returns {Promise<AnyData>} */
async function readQuads(device, block, dtype, quads) {
  if (ARRAYS[dtype].BYTES_PER_ELEMENT < 8) return device.read(block, dtype, quads);
  const words = await device.read(block, "uint32", 2 * quads);
  return new ARRAYS[dtype](words.buffer, words.byteOffset, 4 * quads);
}

/** The first elements of a block in row-major order. Its quads are tiles of a stack of matrices, or else it is flat.
 * @param {Device} device @param {Block} block @param {DType} dtype @param {number} count @param {Layout} [layout] */
export async function download(device, block, dtype, count, layout = { shape: [1, 1, count], tile: [1, 4] }) {
  const data = new ARRAYS[dtype](count);
  if (!count) return data;
  const [[, rows, whole], [height, width]] = [layout.shape, layout.tile];
  const [down, across] = [Math.ceil(rows / height), Math.ceil(whole / width)];
  const startOf = (/** @type {number} */ line, row = line % rows) =>
    (Math.floor(line / rows) * down + Math.floor(row / height)) * across * 4 + (row % height) * width;
  const lines = Math.ceil(count / whole);
  const last = lines > 1 ? across : Math.ceil(count / width);
  const stored = await readQuads(device, block, dtype, (startOf(lines - 1) >> 2) + last);
  for (let line = 0; line < lines; line++) {
    const [start, columns] = [startOf(line), Math.min(whole, count - line * whole)];
    if (height === 1) data.set(stored.subarray(start, start + columns), line * whole);
    else for (let x = 0; x < columns; x++) data[line * whole + x] = stored[start + (x >> 1) * 4 + (x & 1)];
  }
  return data;
}
