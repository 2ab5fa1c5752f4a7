import { createHash, type Hash } from 'node:crypto';
import { inPieces } from './files/tensor-file.js';
import { bytesOf, specsOf, type Tensor, type Tensors, type TensorSpec } from './tensor.js';

/** The SHA-256 of tensors' values and then of their names, types and shapes, in hex. */
export function tensorsDigest(tensors: Tensors): string {
  return finishDigest(hashValues(createHash('sha256'), [...tensors.values()]), specsOf(tensors));
}

/** The same, from a hash that has already taken the values. */
export function finishDigest(values: Hash, specs: readonly TensorSpec[]): string {
  return values.update(JSON.stringify(specs)).digest('hex');
}

function hashValues(hash: Hash, tensors: readonly Tensor[]): Hash {
  for (const piece of inPieces(tensors.map(bytesOf), 1 << 24)) hash.update(piece);
  return hash;
}

/**
 * Gives `tensorsDigest` of a model round after round. The frozen tensors that it begins with are hashed only once, for as
 * long as they are the same objects, which nobody may change. It keeps no tensor from being freed.
 */
export class ModelHasher {
  #base: { readonly tensors: readonly WeakRef<Tensor>[]; readonly hash: Hash } | undefined;

  digest(weights: Tensors, frozen: Pick<ReadonlySet<string>, 'has'>): string {
    const tensors = [...weights.values()];
    const firstTrained = [...weights.keys()].findIndex((name) => !frozen.has(name));
    const base = firstTrained < 0 ? tensors : tensors.slice(0, firstTrained);
    const known = this.#base?.tensors;
    if (known?.length !== base.length || base.some((tensor, i) => known[i]!.deref() !== tensor)) {
      this.#base = { tensors: base.map((tensor) => new WeakRef(tensor)), hash: hashValues(createHash('sha256'), base) };
    }
    return finishDigest(hashValues(this.#base!.hash.copy(), tensors.slice(base.length)), specsOf(weights));
  }
}
