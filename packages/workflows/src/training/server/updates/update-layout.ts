import {
  EntenteError,
  floatsOf,
  isFiniteTensor,
  quote,
  sizeOf,
  type Job,
  type ModelTensor,
  type Tensor,
  type Tensors,
  type TensorSpec,
} from '#core';
import { BLOCK_VALUES, Compressor } from '#protocol';
import { WINDOW_VALUES, type Upload } from '#server';
import type { ModelLayout } from '#trainers';

/** The tensors that a trainer sends beside the weights. */
export interface Extras {
  readonly summed: readonly TensorSpec[];
  readonly individual: readonly TensorSpec[];
}

export type UpdateReader = (name: string, from?: number, to?: number) => Tensor;

/** Which tensors a party sends after training, and in what form. */
export class UpdateLayout {
  /** The model's tensors that come back. */
  readonly weights: readonly ModelTensor[];
  /** The upload, in its order. */
  readonly specs: readonly TensorSpec[];
  readonly #compressor: Compressor | undefined;
  readonly #compressed = new Map<string, TensorSpec>();

  constructor(
    model: ModelLayout,
    readonly extras: Extras,
    compression: Job['compression'],
  ) {
    const compressor = compression === 'none' ? undefined : new Compressor(compression);
    const sent = model.shared;
    // Running statistics stay exact: a rounded variance could turn negative.
    for (const spec of sent) if (compressor && spec.role === 'parameter') this.#compressed.set(spec.name, spec);
    this.#compressor = compressor;
    this.weights = sent;
    this.specs = [
      ...sent.flatMap<TensorSpec>((spec) => (this.#compressed.has(spec.name) ? compressor!.specs(spec) : [spec])),
      ...extras.summed,
      ...extras.individual,
    ];
  }

  /** For a name that a strategy gives. */
  weight(name: string): ModelTensor {
    return find(this.weights, name, 'a weight that the parties send');
  }

  summedExtra(name: string): TensorSpec {
    return find(this.extras.summed, name, 'an extra tensor that the trainer declares as a sum');
  }

  /** Reads an upload as plain tensors. `base` is the model that this party was given. */
  reader(upload: Upload, base: Tensors): UpdateReader {
    const compressor = this.#compressor;
    return (name, from = 0, to) => {
      const spec = this.#compressed.get(name);
      if (!spec || !compressor) return upload.read(name, from, to);
      const end = to ?? sizeOf(spec.shape);
      const [codes, scales] = compressor.specs(spec);
      const blocks = upload.read(scales.name, Math.floor(from / BLOCK_VALUES), Math.ceil(end / BLOCK_VALUES));
      const blockScales = (blocks.data as Float32Array).slice();
      const bytes = upload.read(codes.name, from * compressor.bytesPerValue, end * compressor.bytesPerValue);
      const start = floatsOf(base, name).subarray(from, end);
      return compressor.expand(bytes.data as Uint8Array, blockScales, start, from % BLOCK_VALUES);
    };
  }

  /** A compressed tensor that unpacks to NaN or an infinity. Plain ones are checked as they arrive. */
  findNotFinite(read: UpdateReader): string | undefined {
    for (const { name, shape } of this.#compressed.values()) {
      for (let from = 0, size = sizeOf(shape); from < size; from += WINDOW_VALUES) {
        if (!isFiniteTensor(read(name, from, Math.min(size, from + WINDOW_VALUES)))) return name;
      }
    }
    return undefined;
  }
}

function find<T extends TensorSpec>(specs: readonly T[], name: string, what: string): T {
  const spec = specs.find((candidate) => candidate.name === name);
  if (spec) return spec;
  throw new EntenteError('plugin', `The strategy asks for ${quote(name)}, which is not ${what}. Check the name.`);
}
