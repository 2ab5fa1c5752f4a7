import { counted, formatShape, sizeOf, type Shape } from '#core';
import { dataError } from '../bytes.js';
import { MAX_MAGNITUDE } from '../limits.js';
import { classKeyOf } from '../names.js';
import type { StoredArray } from './header.js';
import { holdsText, readNumbers, readTexts } from './values.js';

const AS_NUMBERS = 'To train on the numbers as they are, set task: regression in the job.';

export interface Labels {
  /** Of one row's label. */
  readonly shape: Shape;
  /** Numbers, or positions in `classes`. */
  readonly values: Float32Array | Int32Array;
  readonly classes?: readonly string[] | undefined;
}

export async function readValueLabels(array: StoredArray): Promise<Labels> {
  const shape = array.shape.length > 1 ? array.shape.slice(1) : [1];
  const numbers = await readNumbers(array);
  const wrong = numbers.findIndex((value) => !(Math.abs(value) <= MAX_MAGNITUDE));
  if (wrong >= 0) throw labelFault(array, Math.floor(wrong / sizeOf(shape)), numbers[wrong]!);
  return { shape, values: Float32Array.from(numbers) };
}

export async function readClassLabels(array: StoredArray): Promise<Labels> {
  const texts = (await readLabelTexts(array)) ?? (await readOneHot(array));
  const classes: string[] = [];
  const byText = new Map<string, number>();
  const byKey = new Map<string, number>();
  const values = Int32Array.from(texts, (text, row) => {
    if (!byText.has(text)) {
      if (/^(?:|NaN|-?Infinity)$/.test(text)) throw labelFault(array, row, text);
      if (!byKey.has(classKeyOf(text))) byKey.set(classKeyOf(text), classes.push(text) - 1);
      byText.set(text, byKey.get(classKeyOf(text))!);
    }
    return byText.get(text)!;
  });
  return { shape: [], values, classes };
}

/** Each row's class is the position of its one 1. */
async function readOneHot(array: StoredArray): Promise<string[]> {
  const { name, shape } = array;
  const width = sizeOf(shape.slice(1));
  if (holdsText(array) || !shape.slice(1).includes(width))
    throw dataError(`${name} has the shape ${formatShape(shape)}, but each row has one class. ${AS_NUMBERS}`);
  const numbers = await readNumbers(array);
  return Array.from({ length: shape[0]! }, (_, row) => {
    const own = numbers.subarray(row * width, (row + 1) * width);
    const hot = own.indexOf(1);
    if (hot >= 0 && own.every((value, i) => value === 0 || i === hot)) return String(hot);
    throw dataError(
      `${name} has ${counted(width, 'number')} a row, and those at index ${row} are not one-hot. ${AS_NUMBERS} CrossEntropyLoss then takes soft labels, and BCEWithLogitsLoss several classes a row.`,
    );
  });
}

/** Each row's label as text, if it is a single value. */
export async function readLabelTexts(array: StoredArray): Promise<string[] | undefined> {
  if (sizeOf(array.shape.slice(1)) !== 1) return undefined;
  return holdsText(array) ? readTexts(array) : Array.from(await readNumbers(array), String);
}

function labelFault({ name }: StoredArray, row: number, label: number | string): Error {
  return dataError(
    `${name} has ${label === '' ? 'no label' : `the label ${label}`} at index ${row}. Correct or remove that row.`,
  );
}
