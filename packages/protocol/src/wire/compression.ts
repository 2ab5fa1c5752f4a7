import { sizeOf, smallFloat, zeros, type Tensor, type TensorSpec } from '#core';

// A compressed upload carries how far each weight has moved, in blocks. Each block is divided by its largest
// magnitude, which travels as a float32, so neither code can overflow and small changes keep their precision.
export const BLOCK_VALUES = 1024;

type Compression = 'fp16' | 'int8';

interface Code {
  readonly bytes: 1 | 2;
  /** From a value between -1 and 1. */
  encode(value: number): number;
  /** By code. NaN marks one that `encode` never gives. */
  readonly values: Float32Array;
}

const HALF_ONE = 0x3c00;
const asFloat = new Float32Array(1);
const asBits = new Uint32Array(asFloat.buffer);

function encodeHalf(value: number): number {
  const sign = value < 0 ? 0x8000 : 0;
  const magnitude = Math.abs(value);
  if (magnitude < 2 ** -14) return sign | Math.round(magnitude * 2 ** 24);
  asFloat[0] = magnitude;
  // Rebias the exponent from 127 to 15, and round the fraction from 23 bits to 10.
  return sign | ((asBits[0]! - (112 << 23) + (1 << 12)) >>> 13);
}

function decodeHalf(code: number): number {
  return (code & 0x7fff) > HALF_ONE ? NaN : smallFloat(code, 10);
}

const CODES: Record<Compression, () => Code> = {
  fp16: () => ({ bytes: 2, encode: encodeHalf, values: new Float32Array(1 << 16).map((_, code) => decodeHalf(code)) }),
  int8: () => ({
    bytes: 1,
    encode: (value) => Math.round(value * 127) + 127,
    values: new Float32Array(256).map((_, code) => (code === 255 ? NaN : (code - 127) / 127)),
  }),
};

/** A table takes longer to fill than a small model takes to pack. */
const BUILT: Partial<Record<Compression, Code>> = {};

interface Compressed {
  readonly codes: Tensor<'uint8'>;
  readonly scales: Tensor<'float32'>;
}

/** Packs and unpacks a parameter's change in one round, with error feedback (Karimireddy et al. 2019). */
export class Compressor {
  readonly #code: Code;

  constructor(compression: Compression) {
    this.#code = BUILT[compression] ??= CODES[compression]();
  }

  /** What travels in place of a float32 tensor: its codes, then its blocks' scales. */
  specs({ name, shape }: TensorSpec): [codes: TensorSpec, scales: TensorSpec] {
    return [
      { name: `${name}:codes`, dtype: 'uint8', shape: [sizeOf(shape), this.#code.bytes] },
      { name: `${name}:scales`, dtype: 'float32', shape: [Math.ceil(sizeOf(shape) / BLOCK_VALUES)] },
    ];
  }

  get bytesPerValue(): number {
    return this.#code.bytes;
  }

  /** `owed` is the residual of the last round. The new residual is what rounding has left out this time. */
  compress(weights: Float32Array, base: Float32Array, owed?: Float32Array): Compressed & { residual: Float32Array } {
    const codes = zeros('uint8', [weights.length, this.#code.bytes]);
    const scales = zeros('float32', [Math.ceil(weights.length / BLOCK_VALUES)]);
    const residual = new Float32Array(weights.length);
    const words = this.#words(codes.data);
    for (let block = 0; block < scales.data.length; block++) {
      const from = block * BLOCK_VALUES;
      const to = Math.min(weights.length, from + BLOCK_VALUES);
      let scale = 0;
      for (let i = from; i < to; i++) {
        residual[i] = weights[i]! - base[i]! + (owed ? owed[i]! : 0);
        scale = Math.max(scale, Math.abs(residual[i]!));
      }
      scales.data[block] = scale;
      for (let i = from; i < to; i++) {
        const word = this.#code.encode(scale === 0 ? 0 : residual[i]! / scale);
        words[i] = word;
        residual[i]! -= this.#code.values[word]! * scale;
      }
    }
    return { codes, scales, residual };
  }

  /** The weights again. `codes` and `base` start `offset` values into the first block of `scales`. */
  expand(codes: Uint8Array, scales: Float32Array, base: Float32Array, offset = 0): Tensor<'float32'> {
    const words = this.#words(codes);
    const { values } = this.#code;
    const weights = zeros('float32', [words.length]);
    for (let i = 0; i < words.length; i++) {
      weights.data[i] = base[i]! + values[words[i]!]! * scales[((offset + i) / BLOCK_VALUES) | 0]!;
    }
    return weights;
  }

  #words(codes: Uint8Array): Uint8Array | Uint16Array {
    return this.#code.bytes === 1 ? codes : new Uint16Array(codes.buffer, codes.byteOffset, codes.length / 2);
  }
}
