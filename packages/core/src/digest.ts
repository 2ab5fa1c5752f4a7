import { createHash, type Hash } from 'node:crypto';
import { inPieces } from './files/tensor-file.js';
import { bytesOf, specsOf, type Tensors } from './tensor.js';

/** The SHA-256 of tensors' values and then of their names, types and shapes, in hex. */
export function tensorsDigest(tensors: Tensors): string {
  const values = createHash('sha256');
  for (const piece of inPieces([...tensors.values()].map(bytesOf), 1 << 24)) values.update(piece);
  return finishDigest(values, tensors);
}

/** The same, from a hash that has already taken the values. */
export function finishDigest(values: Hash, tensors: Tensors): string {
  return values.update(JSON.stringify(specsOf(tensors))).digest('hex');
}
