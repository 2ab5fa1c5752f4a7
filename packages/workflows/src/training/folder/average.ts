import { z } from 'zod';
import { NO_EXTRA_DATA, parseSettings, type Checkpoint, type Tensor, type Tensors } from '#core';

const averageNotes = z.object({ ema: z.object({ decay: z.number(), rounds: z.int().min(1) }) });

/** The moving average of a run's models. */
export interface Average {
  readonly weights: Tensors;
  readonly decay: number;
  /** How many models are in it. */
  readonly rounds: number;
}

/**
 * The mean of all models so far, in which one that is k rounds old counts `decay ** k`. That is the usual moving average
 * with Adam's bias correction, without which the first round would dominate a run of a few dozen. Counters and
 * `frozen` tensors are the newest model's. `before` is used up: its tensors become the result's.
 */
export function nextAverage(
  before: Checkpoint | undefined,
  newest: Tensors,
  { decay, frozen }: { decay: number; frozen?: ReadonlySet<string> | undefined },
): Average {
  if (!before) return { weights: newest, decay, rounds: 1 };
  const rounds = parseSettings(averageNotes, before.notes, "The moving average's notes", 'model').ema.rounds + 1;
  const share = (1 - decay) / (1 - decay ** rounds);
  const weights = new Map<string, Tensor>(newest);
  for (const [name, tensor] of before.weights) {
    const target = newest.get(name)!;
    if (frozen?.has(name) || tensor.dtype !== 'float32' || target.dtype !== 'float32') continue;
    moveToward(tensor.data, target.data, share);
    weights.set(name, tensor);
  }
  return { weights, decay, rounds };
}

function moveToward(values: Float32Array, target: Float32Array, share: number): void {
  for (let i = 0; i < values.length; i++) values[i]! += share * (target[i]! - values[i]!);
}

/** The average as a model of its own, which whatever takes a checkpoint can use. */
export function averageCheckpoint(round: Checkpoint, { weights, ...ema }: Average): Checkpoint {
  const { trainer_predicts: predicts } = round.notes;
  const notes = { ema, ...(predicts !== undefined && { trainer_predicts: predicts }) };
  return { ...round, weights, optimizerState: new Map(), extra: NO_EXTRA_DATA, notes };
}
