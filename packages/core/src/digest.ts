import { createHash } from 'node:crypto';
import { inPieces } from './files/tensor-file.js';
import { bytesOf, specsOf, type Tensors } from './tensor.js';

/** The SHA-256 of tensors' names, types, shapes and values, in hex. */
export function tensorsDigest(tensors: Tensors): string {
  const hash = createHash('sha256').update(JSON.stringify(specsOf(tensors)));
  for (const piece of inPieces([...tensors.values()].map(bytesOf), 1 << 24)) hash.update(piece);
  return hash.digest('hex');
}
