import type { Job } from '#core';

/** What `BatchLoss` gives for a part of a batch. */
export interface PartLoss {
  readonly sum: number;
  readonly normaliser: number;
}

/** The loss of a batch that was computed in parts, and what the gradients of the parts' sums are divided by. */
export function joinParts(parts: readonly PartLoss[], { reduction }: Job['loss']): { loss: number; divisor: number } {
  const total = (key: keyof PartLoss): number => parts.reduce((sum, part) => sum + part[key], 0);
  // A batch in which no row counts has the loss 0.
  const divisor = reduction === 'sum' || total('normaliser') === 0 ? 1 : total('normaliser');
  return { loss: total('sum') / divisor, divisor };
}
