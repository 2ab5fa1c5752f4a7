import { sizeOf } from '#core';
import type { RowContent } from '../dataset.js';
import { classKeyOf } from '../names.js';
import { drawOf } from '../split-rows.js';
import type { RawArrays } from './read-arrays.js';

/** Each row's inputs and labels as float32, whatever type the file gives them. A stored input is divided by `unit`. */
export function* arrayContents({ rows, rowShape, inputs, labels }: RawArrays, unit: number): Generator<RowContent> {
  const [width, labelWidth] = [sizeOf(rowShape), labels ? sizeOf(labels.shape) : 0];
  const classes = labels?.classes?.map((name) => drawOf('', classKeyOf(name)));
  const values = new Float32Array(width + labelWidth);
  const bytes = new Uint8Array(values.buffer);
  // NaN has many bit patterns, and zero has two.
  const plain = (value: number): number => (Number.isNaN(value) ? Infinity : value + 0);
  for (let row = 0; row < rows; row++) {
    for (let i = 0; i < width; i++) values[i] = plain(inputs[row * width + i]! / unit);
    for (let i = 0; i < labelWidth; i++) {
      const label = labels!.values[row * labelWidth + i]!;
      values[width + i] = classes?.[label] ?? plain(label);
    }
    yield bytes;
  }
}
