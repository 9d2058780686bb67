// The records of the exported format, and what the runtime asks of a backend.

import type { AnyData, DType, LengthInfo, ReadBack } from "../page/model.js";

/** An offset and a length, in bytes. */
export type Span = [number, number];

export interface Tensor {
  name: string;
  dtype: DType;
  /** A size that varies is the name of a length, or null in an output if it is not simply one of those. */
  shape: (number | string | null)[];
  example: Span;
  exampleShape?: number[];
  /** The name of the length that an integer input is. */
  length?: string;
}

/** A number, a length by its place in the manifest, a rounded quotient, or a sum of products. */
export type Formula = number | { length: number } | { floor: Formula; over: number } | Formula[][];

export interface Variant {
  ranges: [number, number][];
  guards: [Formula, ">=" | "==" | "!="][];
  operands: ({ input: number } | { state: number } | { weights: Span })[];
  shapes: Formula[][];
}

export interface Manifest {
  version: number;
  lengths: LengthInfo[];
  inputs: Tensor[];
  outputs: Tensor[];
  state: (Tensor & { initial: Span | null })[];
  variants: Variant[];
  readBacks: ReadBack[];
  weightBytes: number;
  exampleBytes: number;
  files: Record<string, string>;
}

export interface Launch {
  program: number;
  grid: number[];
  reads: number[];
  writes: number[];
  uniforms: (number | { scalar: number })[];
  points?: number;
  share?: number;
}

export interface Loop {
  count: { scalar: number } | { buffer: number };
  condition: number | null;
  counter: number;
  swaps: [number, number][];
  steps: Step[];
}

export type Step = number | Loop;

export interface Layout {
  shape: [number, number, number];
  tile: [number, number];
}

export interface Texture {
  dtype: DType;
  width: number;
  height: number;
  /** If present, it is an array texture, and a draw into it has a target for each layer. */
  layers?: number;
}

/** A buffer's size in bytes, or a texture. */
export type Storage = number | Texture;

export interface Plan {
  buffers: Storage[];
  scalars: (number | { input: number } | { formula: Formula })[];
  steps: Step[];
  results: ((Layout & { buffer: number }) | null)[];
}

export interface Plans {
  limits: Record<string, number>;
  window?: number;
  programs: string[];
  launches: Launch[];
  state: Storage[];
  variants: Plan[];
}

/** Memory on a device, which stands for one of a plan's buffers at a time. */
export interface Block<S = Storage, Memory = unknown> {
  id: number;
  storage: S;
  memory: Memory;
}

/** A launch with the blocks that it writes and then reads, and the offset of its uniforms in bytes. */
export interface Call<S = Storage, Memory = unknown> {
  number: number;
  launch: Launch;
  blocks: Block<S, Memory>[];
  offset: number;
}

/** A device that is open for one export. Its work takes place in the order of the calls. */
export interface Device<S = Storage, Memory = unknown> {
  /** Compiles the programs. */
  prepare(onCompiled: () => void): Promise<void>;
  allocate(storage: S): Memory;
  write(block: Block<S, Memory>, bytes: Uint8Array): void;
  submit(uniforms: Uint32Array<ArrayBuffer>, calls: Call<S, Memory>[]): void;
  /** The first quads of a block as they are after the work queued so far, perhaps widened to 32 bits. */
  read(block: Block<S, Memory>, dtype: DType, quads: number): Promise<AnyData>;
  /** Resolves once the work queued so far is done, and rejects if the device is lost. */
  finished(): Promise<void>;
  /** Resolves once the device has accepted all that it was given, and rejects ever after a call has failed. */
  check(): Promise<void>;
  dispose(): void;
}
