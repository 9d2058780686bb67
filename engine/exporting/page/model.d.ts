export type Backend = "webgpu" | "webgl";
export type Data = Float32Array | Int32Array | Uint32Array | Int16Array | Uint16Array | Int8Array | Uint8Array;

/** bool crosses as a Uint8Array, float16 as a Float32Array, and complex64 as a Float32Array of pairs. */
export type DType = "bool" | "complex64" | `float${16 | 32}` | `${"int" | "uint"}${8 | 16 | 32}`;

export interface TensorInfo {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly number[];
}

export interface Output {
  /** The elements in row-major order. */
  data: Data;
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

export interface Model {
  readonly backend: Backend;
  readonly inputs: readonly TensorInfo[];
  readonly outputs: readonly TensorInfo[];
  /** Inputs are in argument order, and are copied before this returns. Runs may overlap. */
  run(inputs: readonly (Data | Uint8ClampedArray | number)[]): Promise<Output[]>;
  /** Fetches the example that it was exported with, and what Python computed from that. */
  example(): Promise<{ inputs: Data[]; outputs: Data[] }>;
  /** Frees the device's memory. Runs that have not finished reject. */
  dispose(): void;
}

export function load(options?: LoadOptions): Promise<Model>;
