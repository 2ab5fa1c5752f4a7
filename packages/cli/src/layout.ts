import { counted, formatShape, printable } from '#core';
import type { Model } from '#trainers';

/** Lines of cells, in aligned columns. With `numbers`, all but the first are flush right. */
export function aligned(rows: readonly (readonly string[])[], { numbers = false } = {}): string {
  const cells = rows.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of cells) row.forEach((cell, i) => (widths[i] = Math.max(widths[i] ?? 0, cell.length)));
  const line = (row: string[]): string =>
    row.map((cell, i) => (numbers && i > 0 ? cell.padStart(widths[i]!) : cell.padEnd(widths[i]!))).join('  ');
  return cells.map((row) => line(row).trimEnd()).join('\n');
}

/** A number for people: whole numbers in full, others to six digits. */
export function rounded(value: number): string {
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(6)));
}

export function layerTable({ schema, layers, parameterCount }: Model): string {
  const table = aligned([
    ['Layer', 'Type', 'Output', 'Parameters'],
    ['input', '', formatShape(schema.rowShape)],
    ...layers.map((layer) => [layer.name, layer.type, formatShape(layer.outputShape), String(layer.parameterCount)]),
  ]);
  return `${table}\n${counted(parameterCount, 'parameter')} in all`;
}

/** The sections that are there, with a blank line between them. */
export function sections(...texts: readonly (string | false | undefined)[]): string {
  return texts.filter(Boolean).join('\n\n');
}
