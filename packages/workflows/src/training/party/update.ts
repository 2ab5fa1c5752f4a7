import { TaskDeclined, type Term } from '#client';
import {
  EntenteError,
  floatsOf,
  floatTensor,
  isFiniteTensor,
  quote,
  type Job,
  type Tensor,
  type Tensors,
  type TensorSpec,
} from '#core';
import { Compressor, tensorSegment, totalsSegment } from '#protocol';
import { Model, type LocalTrainResult } from '#trainers';
import type { RoundTrainer } from './task-context.js';

export interface Packing {
  readonly compression: Job['compression'];
  /** The model that the round started from. */
  readonly base: Tensors;
  /** What compression left out in earlier rounds. */
  readonly residual: Tensors;
  /** The layers that the server holds frozen. They do not travel. */
  readonly frozen: readonly string[];
}

/** What travels after training, in the order that the server expects: shared weights, summed extras, the others. */
export function packUpdate(
  { trainer }: RoundTrainer,
  result: LocalTrainResult,
  { compression, base, residual: owed, frozen }: Packing,
): { tensors: Tensors; residual: Tensors } {
  const compressor = compression === 'none' ? undefined : new Compressor(compression);
  const tensors = new Map<string, Tensor>();
  // What is owed to a frozen tensor waits until it trains again.
  const residual = new Map(owed);
  for (const spec of trainer.model.withFrozen(frozen).shared) {
    const { name, shape } = spec;
    const tensor = checked(name, result.weights);
    if (!compressor || spec.role !== 'parameter') {
      tensors.set(name, tensor);
      continue;
    }
    const moves = !result.untouched.has(name);
    const earlier = moves && owed.has(name) ? floatsOf(owed, name) : undefined;
    const packed = compressor.compress(floatsOf(result.weights, name), floatsOf(base, name), earlier);
    const [codes, scales] = compressor.specs(spec);
    tensors.set(codes.name, packed.codes).set(scales.name, packed.scales);
    if (moves) residual.set(name, floatTensor(packed.residual, shape));
  }
  for (const mode of ['sum', 'individual']) {
    for (const extra of trainer.extras)
      if (extra.mode === mode) tensors.set(extra.name, checked(extra.name, result.extras));
  }
  return { tensors, residual };
}

/** An update as it is masked, in the server's order. `means` are the loss and the measures, which count by rows. */
export function updateTerms(
  { trainer, rows }: RoundTrainer,
  { tensors, base, share, means }: { tensors: Tensors; base: Tensors; share: number; means: readonly number[] },
): Term[] {
  const term = (spec: TensorSpec, factor: number): Term => ({
    ...tensorSegment(spec),
    factor,
    values: tensors.get(spec.name)!.data,
  });
  return [
    { ...totalsSegment(1 + means.length), factor: rows, values: Float64Array.of(1, ...means) },
    ...trainer.model.shared
      .filter(({ name }) => tensors.has(name))
      .map((spec) => ({
        ...term(spec, share),
        base: spec.role === 'parameter' ? floatsOf(base, spec.name) : undefined,
      })),
    ...trainer.extras.filter(({ mode }) => mode === 'sum').map((spec) => term(spec, 1)),
  ];
}

/** The layers that stay at the party, out of a model's weights. */
export function personalPart({ tensors }: Model, weights: Tensors): Tensors {
  return new Map(
    tensors.filter(({ personal, frozen }) => personal && !frozen).map(({ name }) => [name, checked(name, weights)]),
  );
}

function checked(name: string, tensors: Tensors | undefined): Tensor {
  const tensor = tensors?.get(name);
  if (!tensor) throw new EntenteError('plugin', `The trainer returned no tensor ${quote(name)}. Mend the plugin.`);
  if (!isFiniteTensor(tensor)) throw diverged(`its tensor ${quote(name)} holds NaN or an infinity`);
  return tensor;
}

export function diverged(fault: string): EntenteError {
  return new TaskDeclined('diverged', `${fault} (training diverged: lower optimizer.lr, or scale the data)`);
}
