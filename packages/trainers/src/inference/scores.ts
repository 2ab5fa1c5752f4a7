import type { Tensor } from '#core';

/** The class that `depth` scores predict, which lie `pitch` apart: above one half for one, otherwise the first largest. */
export function classAt(scores: Float32Array, at: number, depth: number, pitch: number): number {
  if (depth === 1) return scores[at]! > 0.5 ? 1 : 0;
  let best = 0;
  for (let i = 1; i < depth; i++) if (scores[at + i * pitch]! > scores[at + best * pitch]!) best = i;
  return best;
}

/** The position of a row's predicted class. */
export function predictedClass({ data, shape }: Tensor<'float32'>, row: number): number {
  const width = data.length / shape[0]!;
  return classAt(data, row * width, width, 1);
}

/** In a binary task, the score of the second class, whether the net has one output or two. */
export function positiveScore({ data, shape }: Tensor<'float32'>, row: number): number {
  return data[(row + 1) * (data.length / shape[0]!) - 1]!;
}
