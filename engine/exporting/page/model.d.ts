export type Backend = "webgpu" | "webgl";
export type Data = Float32Array | Int32Array | Uint32Array | Int16Array | Uint16Array | Int8Array | Uint8Array;
/** For an export with 64-bit outputs or state, write `load<AnyData>()`. */
export type AnyData = Data | Float64Array | BigInt64Array | BigUint64Array;

/** bool crosses as a Uint8Array, float16 as a Float32Array, and a complex number as a pair of floats. */
export type DType = "bool" | `complex${64 | 128}` | `float${16 | 32 | 64}` | `${"int" | "uint"}${8 | 16 | 32 | 64}`;

export interface TensorInfo {
  readonly name: string;
  readonly dtype: DType;
  /** A size that varies is -1. */
  readonly shape: readonly number[];
  /** If any size varies: for each axis, the name of the length that it equals, or null. */
  readonly axes?: readonly (string | null)[];
}

/** A size or an integer that each run chooses. */
export interface LengthInfo {
  readonly name: string;
  readonly min: number;
  readonly max: number;
}

/** A shape is needed only where the number of elements cannot tell the lengths. */
export type Input =
  AnyData | Uint8ClampedArray | number | bigint | { data: AnyData | Uint8ClampedArray; shape: readonly number[] };

/** What a loop waits for the device to tell: its count of trips once, or its condition before each trip. */
export type ReadBack = "count" | "condition";

export interface Output<D = Data> {
  /** The elements in row-major order. */
  data: D;
  shape: number[];
}

export interface Progress {
  /** "download" counts bytes of weights, and "compile" programs. The two overlap. */
  stage: "download" | "compile";
  done: number;
  total: number;
}

export interface LoadOptions {
  /** By default WebGPU where the browser has it and meets the plan's limits, and otherwise WebGL2. */
  backend?: Backend;
  /** The exported directory's address. By default it is the one that holds this module. */
  base?: string | URL;
  onProgress?: (progress: Progress) => void;
}

export interface Model<D = Data> {
  readonly backend: Backend;
  readonly inputs: readonly TensorInfo[];
  readonly outputs: readonly TensorInfo[];
  /** The arguments that stay on the device. They are among neither the inputs nor the outputs. */
  readonly state: readonly TensorInfo[];
  readonly lengths: readonly LengthInfo[];
  /** What the plan's loops and branches read back, and how often they have done so since loading. */
  readonly readBacks: { readonly kinds: readonly ReadBack[]; readonly count: number };
  /** Inputs are in argument order, and are copied before this returns. Calls may overlap, and act in their order. */
  run(inputs?: readonly Input[]): Promise<Output<D>[]>;
  readState(): Promise<Output<D>[]>;
  /** Sets the state to these values, or to the example's where there is none. */
  reset(values?: readonly (Input | null | undefined)[]): Promise<void>;
  /** Fetches the example that it was exported with, and the outputs and state that Python computed from that. */
  example(): Promise<{ inputs: (D | Output<D>)[]; outputs: D[]; state: D[] }>;
  /** Frees the device's memory. Runs that have not finished reject. */
  dispose(): void;
}

export function load<D extends AnyData = Data>(options?: LoadOptions): Promise<Model<D>>;
