import { bytesPerValue, type Layout } from '../layout.js';

export type Values =
  Uint8Array | Int8Array | Uint16Array | Int16Array | Uint32Array | Int32Array | Float32Array | Float64Array;

type ValuesClass = new (buffer: ArrayBufferLike, offset: number, length: number) => Values;

const CLASSES: Readonly<Record<string, ValuesClass>> = {
  uint1: Uint8Array,
  int1: Int8Array,
  uint2: Uint16Array,
  int2: Int16Array,
  uint4: Uint32Array,
  int4: Int32Array,
  float4: Float32Array,
};

const PREDICTOR = { differences: 2, floatDifferences: 3 };

/** How many values a pixel has within one block. */
export function depthOf({ planar, bands }: Layout): number {
  return planar ? 1 : bands;
}

/** Bytes that hold decoded values, as those. Whole numbers of 64 bits have become floats. */
export function viewOf(bytes: Uint8Array, layout: Layout): Values {
  const size = bytesPerValue(layout);
  return new (CLASSES[`${layout.type}${size}`] ?? Float64Array)(bytes.buffer, bytes.byteOffset, bytes.length / size);
}

/** The bytes of one decompressed line of so many pixels. */
export function lineBytes(layout: Layout, width: number): number {
  return Math.ceil((width * depthOf(layout) * layout.bits) / 8);
}

/** Decompressed lines of `width` pixels as values. `bytes` must start at a multiple of 8, and is overwritten. */
export function valuesOf(bytes: Uint8Array, layout: Layout, width: number): Values {
  const { bits, predictor, type } = layout;
  const depth = depthOf(layout);
  if (bits % 8 !== 0) return unpackBits(bytes, layout, width);
  if (predictor === PREDICTOR.floatDifferences) {
    addUp(bytes, lineBytes(layout, width), depth);
    interleaveBytes(bytes, width * depth, bits / 8);
    return viewOf(bytes, layout);
  }
  if (!layout.littleEndian && bits > 8)
    Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)[`swap${bits as 16 | 32 | 64}`]();
  const values = viewOf(bytes, layout);
  if (bits === 64) {
    const longs = new (type === 'uint' ? BigUint64Array : BigInt64Array)(
      bytes.buffer as ArrayBuffer,
      bytes.byteOffset,
      values.length,
    );
    if (predictor === PREDICTOR.differences) {
      for (let i = 0; i < longs.length; i++) if (i % (width * depth) >= depth) longs[i]! += longs[i - depth]!;
    }
    if (type !== 'float') for (let i = 0; i < longs.length; i++) values[i] = Number(longs[i]);
  } else if (predictor === PREDICTOR.differences) {
    addUp(viewOf(bytes, { ...layout, type: 'uint' }), width * depth, depth);
  }
  if (layout.yCbCr) toRgb(new Uint8ClampedArray(bytes.buffer, bytes.byteOffset, bytes.length));
  return values;
}

/** Undoes the differences along each line. */
function addUp(values: Values, line: number, depth: number): void {
  for (let start = 0; start < values.length; start += line) {
    for (let at = start + depth; at < start + line; at++) values[at]! += values[at - depth]!;
  }
}

/** The floating-point predictor stores a line's highest bytes first, then the next ones, and so on. */
function interleaveBytes(bytes: Uint8Array, count: number, size: number): void {
  const line = new Uint8Array(count * size);
  for (let start = 0; start < bytes.length; start += line.length) {
    line.set(bytes.subarray(start, start + line.length));
    for (let rank = 0; rank < size; rank++) {
      for (let i = 0; i < count; i++) bytes[start + i * size + size - 1 - rank] = line[rank * count + i]!;
    }
  }
}

/** For depths such as a mask's one bit or a sensor's twelve. */
function unpackBits(bytes: Uint8Array, layout: Layout, width: number): Values {
  const [count, line, { bits }] = [width * depthOf(layout), lineBytes(layout, width), layout];
  const values = viewOf(new Uint8Array((bytes.length / line) * count * bytesPerValue(layout)), layout);
  for (let start = 0, to = 0; start < bytes.length; start += line) {
    for (let bit = 0; bit < count * bits; to++) {
      let value = 0;
      for (const end = bit + bits; bit < end; bit++)
        value = 2 * value + ((bytes[start + (bit >> 3)]! >> (7 - (bit & 7))) & 1);
      values[to] = value;
    }
  }
  return values;
}

/** By JPEG's own formula. */
function toRgb(pixels: Uint8ClampedArray): void {
  for (let at = 0; at < pixels.length; at += 3) {
    const luma = pixels[at]!;
    const blue = pixels[at + 1]! - 128;
    const red = pixels[at + 2]! - 128;
    pixels[at] = luma + 1.402 * red;
    pixels[at + 1] = luma - 0.344136 * blue - 0.714136 * red;
    pixels[at + 2] = luma + 1.772 * blue;
  }
}
