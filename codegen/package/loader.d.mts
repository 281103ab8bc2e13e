/** The array that holds each type. Those for f16 and bf16 hold the bits. */
export interface Arrays {
  bool: Uint8Array;
  i8: Int8Array;
  i16: Int16Array;
  i32: Int32Array;
  i64: BigInt64Array;
  u8: Uint8Array;
  u16: Uint16Array;
  u32: Uint32Array;
  u64: BigUint64Array;
  f16: Uint16Array;
  bf16: Uint16Array;
  f32: Float32Array;
  f64: Float64Array;
}

export type Type = keyof Arrays;

/** Dense and row-major. */
export interface Tensor<T extends Type> {
  readonly data: Arrays[T];
  readonly shape: readonly number[];
}

export type Scalar<T extends Type> =
  | Tensor<T>
  | (T extends "f16" | "bf16" ? never : number | bigint | boolean);

/** Lies in the module's memory, so calls do not copy it. Read `data` afresh after any call or `tensor`. */
export interface Resident<T extends Type> extends Tensor<T> {
  free(): void;
}

export interface Port {
  readonly name: string;
  readonly type: Type;
  /** As the language writes them: "1024", "N", "H // 2". */
  readonly extents: readonly string[];
}

export interface CallOptions<Outputs, Size extends string> {
  /** Those that no input shows. */
  sizes?: { [Name in Size]?: number };
  /** Tensors to write, in place of new ones. */
  out?: Partial<Outputs>;
  /** Restarts the random generator. */
  seed?: number | bigint;
}

/** A tensor that is updated in place goes among the inputs alone. */
type Separate<Outputs, Inputs> = {
  [Name in keyof Outputs]: Name extends keyof Inputs ? never : Outputs[Name];
};

export interface Graph<Inputs, Outputs, Size extends string> {
  (inputs: Inputs, options?: CallOptions<Separate<Outputs, Inputs>, Size>): Outputs;
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
  readonly sizes: readonly Size[];
  /** Zeros, for any graph of the same `load`. */
  tensor<T extends Type>(type: T, shape: readonly number[]): Resident<T>;
}

export interface LoadOptions {
  /** Where the .wasm file is, or its bytes. It is looked for beside this module. */
  wasm?: URL | string | ArrayBuffer | ArrayBufferView;
  /** Likewise for a separate weight file. */
  weights?: URL | string | ArrayBuffer | ArrayBufferView;
  /** With false, does as an engine without a fused multiply-add would. */
  fuse?: boolean;
}

export class GraphError extends Error {
  /** An og_status. */
  readonly status: number;
}
