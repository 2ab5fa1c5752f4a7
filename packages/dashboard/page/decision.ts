import type { Diagnostics, View } from '../src/view.js';
import { measure } from './format.js';

/** How a binary model decides. */
export interface Decision {
  readonly positive: string;
  /** Unknown for a round whose model is not kept. */
  readonly threshold: number | undefined;
}

/** A history of 0.1.0 does not name it. */
export function positiveOf({ results, diagnostics }: View): string | undefined {
  return results?.positive ?? diagnostics?.last?.roc?.positive;
}

export function decisionOf(view: View, round: number): Decision | undefined {
  const { results, downloads } = view;
  const positive = positiveOf(view);
  if (positive === undefined) return undefined;
  const model = results?.round === round ? results : downloads?.models.find((kept) => kept.round === round);
  return { positive, threshold: model && (model.threshold ?? 0.5) };
}

/** Whether a measure depends on which class is positive, and on the threshold. */
export function isOfPositive(name: string): boolean {
  return ['precision', 'recall', 'f1'].includes(name);
}

export function decisionText({ positive, threshold }: Decision): string {
  return `“${positive}”${threshold === undefined ? '' : `, predicted above a probability of ${measure(threshold)}`}`;
}

/** The false and the true positive rate of the model's own decisions. */
export function operatingPoint({ confusion, roc }: Diagnostics): readonly [number, number] | undefined {
  const positive = confusion?.classes.indexOf(roc?.positive ?? '') ?? -1;
  if (confusion?.classes.length !== 2 || positive < 0) return undefined;
  const [falseRate, trueRate] = [1 - positive, positive].map((actual) => {
    const row = confusion.counts[actual]!;
    return row[positive]! / (row[0]! + row[1]!);
  });
  return Number.isFinite(falseRate! + trueRate!) ? [falseRate!, trueRate!] : undefined;
}
