import type { DataSchema, Tensor } from '#core';

/** What turns scores into a class. `threshold` counts in a binary task alone, and is one half if absent. */
export interface Decider {
  readonly schema: Pick<DataSchema, 'task' | 'positive'>;
  readonly threshold?: number | undefined;
}

/** Where `depth` scores lie: from `at` on, `pitch` apart. */
export type ClassAt = (scores: Float32Array, at: number, depth: number, pitch: number) => number;

/** Above one half for one score, otherwise the first largest. */
const likeliestAt: ClassAt = (scores, at, depth, pitch) => {
  if (depth === 1) return scores[at]! > 0.5 ? 1 : 0;
  let best = 0;
  for (let i = 1; i < depth; i++) if (scores[at + i * pitch]! > scores[at + best * pitch]!) best = i;
  return best;
};

/** A net with one output scores the second class. */
function scoreAt(scores: Float32Array, at: number, depth: number, pitch: number, position: number): number {
  if (depth > 1) return scores[at + position * pitch]!;
  return position === 1 ? scores[at]! : Math.fround(1 - scores[at]!);
}

/** Gives the position of the predicted class. */
export function classifier({ schema: { task, positive = 1 }, threshold = 0.5 }: Decider): ClassAt {
  if (task !== 'binary' || (positive === 1 && threshold === 0.5)) return likeliestAt;
  // As an ONNX file compares them.
  const bar = Math.fround(threshold);
  return (scores, at, depth, pitch) => (scoreAt(scores, at, depth, pitch, positive) > bar ? positive : 1 - positive);
}

/** The position of a row's predicted class. */
export function predictedClass({ data, shape }: Tensor<'float32'>, row: number, classAt = likeliestAt): number {
  const width = data.length / shape[0]!;
  return classAt(data, row * width, width, 1);
}

/** In a binary task, the score of the positive class, whether the net has one output or two. */
export function positiveScore(
  { data, shape }: Pick<Tensor<'float32'>, 'data' | 'shape'>,
  row: number,
  { positive = 1 }: Decider['schema'],
): number {
  const width = data.length / shape[0]!;
  return scoreAt(data, row * width, width, 1, positive);
}
