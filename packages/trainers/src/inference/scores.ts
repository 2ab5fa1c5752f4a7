import type { Tensor } from '#core';

/** The position of a row's predicted class: above one half for one output, otherwise the first largest score. */
export function predictedClass({ data, shape }: Tensor<'float32'>, row: number): number {
  const width = data.length / shape[0]!;
  if (width === 1) return data[row]! > 0.5 ? 1 : 0;
  let best = 0;
  for (let i = 1; i < width; i++) if (data[row * width + i]! > data[row * width + best]!) best = i;
  return best;
}

/** In a binary task, the score of the second class, whether the net has one output or two. */
export function positiveScore({ data, shape }: Tensor<'float32'>, row: number): number {
  return data[(row + 1) * (data.length / shape[0]!) - 1]!;
}
