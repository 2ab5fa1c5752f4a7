import { byteLengthOf, tensorFromBytes, zeros, type Tensor, type TensorSpec } from '#core';

/** For a tensor this large, fresh pages from the system can cost more than receiving it does. */
const WORTH_RECYCLING_BYTES = 8 << 20;

/**
 * Space for a tensor that is about to arrive: that of the one which it replaces, if that pays. The old one is emptied,
 * so whoever has wrongly kept it finds no values rather than changed ones.
 */
export function spaceFor({ dtype, shape }: TensorSpec, spent: Tensor | undefined): Tensor {
  const buffer = spent?.data.buffer as ArrayBuffer | undefined;
  const bytes = byteLengthOf({ dtype, shape });
  if (bytes < WORTH_RECYCLING_BYTES || buffer?.byteLength !== bytes) return zeros(dtype, shape);
  return tensorFromBytes(dtype, shape, new Uint8Array(structuredClone(buffer, { transfer: [buffer] })));
}
