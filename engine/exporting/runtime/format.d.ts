// The records of the exported format, and what the runtime asks of a backend.

import type { Data, DType, TensorInfo } from "../page/model.js";

/** An offset and a length, in bytes. */
export type Span = [number, number];

export interface Tensor extends TensorInfo {
  example: Span;
}

export interface Manifest {
  version: number;
  inputs: Tensor[];
  outputs: Tensor[];
  operands: ({ input: number } | { weights: Span })[];
  weightBytes: number;
  exampleBytes: number;
}

export interface Launch {
  program: number;
  grid: number[];
  reads: number[];
  writes: number[];
  uniforms: (number | { input: number })[];
}

export interface Result {
  buffer: number;
  shape: [number, number, number];
  tile: [number, number];
}

export interface Plan<Buffer = unknown> {
  limits: Record<string, number>;
  buffers: Buffer[];
  programs: string[];
  launches: Launch[];
  results: (Result | null)[];
}

export type WebGPUPlan = Plan<number> & { window: number };
export type WebGLPlan = Plan<{ dtype: DType; width: number; height: number }>;

export interface Uniforms {
  /** Every launch's block, each at its offset in bytes. */
  words: Uint32Array<ArrayBuffer>;
  offsets: number[];
  /** The words that inputs fill: a word's place and the input's number. */
  scalars: [number, number][];
}

/** A device that is open for one plan. */
export interface Device {
  /** Compiles the programs and allocates the buffers. */
  prepare(uniforms: Uniforms, onCompiled: () => void): Promise<void>;
  write(buffer: number, bytes: Uint8Array): void;
  setUniforms(words: Uint32Array<ArrayBuffer>): void;
  launch(): void;
  /** The first quads of a buffer as they are after the work queued so far, perhaps widened to 32 bits. */
  read(buffer: number, dtype: DType, quads: number): Promise<Data>;
  /** Resolves once the device has accepted all that it was given, and rejects ever after a call has failed. */
  check(): Promise<void>;
  dispose(): void;
}
