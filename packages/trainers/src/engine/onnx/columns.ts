// The front of a table's exported graph, which turns columns into the net's input as `data/table/encode.ts` does.
import type { CategoryColumn, Column, DataSchema, NumberColumn } from '#core';
import { widthOf } from '../../data/inputs.js';
import { isLeftOut } from '../../data/misfit.js';
import { keyOf, tidy } from '../../data/names.js';
import type { Port } from './encode.js';
import { ELEMENT_TYPES, type PortType } from './proto.js';
import { Writer } from './writer.js';

const PADDING = String.raw`[\x00-\x20\p{Z}\x{200b}\x{feff}]*`;

export interface ColumnFront {
  readonly writer: Writer;
  /** Each has its column's name, and another in the file only where that is taken. */
  readonly inputs: readonly Port<PortType>[];
  /** The net's input. */
  readonly result: string;
}

/** Whether the columns say more than a matrix of numbers can. */
export function needsColumns({ columns }: DataSchema): boolean {
  return columns.some((column) => column.kind === 'category' && !isLeftOut(column));
}

/** `taken` are the names of the file's weights and outputs. */
export function columnFront(schema: DataSchema, taken: readonly string[]): ColumnFront {
  const columns = schema.columns.filter((column) => !isLeftOut(column));
  const names = new Set([...taken, ...columns.map(({ name }) => name)]);
  const inputs = columns.map(({ name, kind }): Port<PortType> => {
    let wire = name;
    if (taken.includes(name)) {
      while (names.has(wire)) wire += '_';
      names.add(wire);
    }
    return { name, wire, dtype: kind === 'number' ? 'float64' : 'string', shape: ['rows'] };
  });
  const writer = new Writer(undefined, names);
  const front = new Front(writer, inputs);
  const raw = writer.op(
    'Concat',
    columns.flatMap((column) => front.inputsOf(column)),
    { axis: 1 },
  );
  return { writer, inputs, result: front.scaled(raw, schema) };
}

/** Its values are `[rows, 1]`, or wider, and its numbers float64. */
class Front {
  readonly #cells: ReadonlyMap<string, string>;

  constructor(
    private readonly writer: Writer,
    inputs: readonly Port<PortType>[],
  ) {
    this.#cells = new Map(inputs.map(({ name, wire }) => [name, writer.op('Unsqueeze', [wire, writer.integers([1])])]));
  }

  inputsOf(column: Column): string[] {
    return column.kind === 'number' ? this.#number(column) : [this.#oneHot(column)];
  }

  scaled(raw: string, { columns, standardised }: DataSchema): string {
    const { writer } = this;
    const each = (of: (column: NumberColumn) => number, otherwise: number): string =>
      this.#numbers(
        columns.flatMap((column) =>
          Array.from({ length: widthOf(column) }, (_, i) =>
            column.kind === 'number' && i === 0 ? of(column) : otherwise,
          ),
        ),
      );
    const means = each(({ mean }) => mean, 0);
    const filled = writer.op('Where', [writer.op('IsNaN', [raw]), means, raw]);
    const result = standardised
      ? writer.op('Div', [writer.op('Sub', [filled, means]), each(({ deviation }) => deviation, 1)])
      : filled;
    return writer.op('Cast', [result], { to: ELEMENT_TYPES.float32 });
  }

  #number({ name, missingFlag }: NumberColumn): string[] {
    const value = this.#cells.get(name)!;
    return [value, ...(missingFlag ? [this.#asNumber(this.writer.op('IsNaN', [value]))] : [])];
  }

  #oneHot({ name, categories }: CategoryColumn): string {
    const matches = categories.map((category) => this.#matches(this.#cells.get(name)!, anyOf([category])));
    return this.#asNumber(this.writer.op('Concat', matches, { axis: 1 }));
  }

  #matches(text: string, pattern: string): string {
    return this.writer.op('RegexFullMatch', [text], { pattern: `(?i)${PADDING}(?:${pattern})${PADDING}` });
  }

  #asNumber(value: string): string {
    return this.writer.op('Cast', [value], { to: ELEMENT_TYPES.float64 });
  }

  #numbers(values: readonly number[]): string {
    return this.writer.constant({ dtype: 'float64', shape: [values.length], data: Float64Array.from(values) });
  }
}

/** A pattern for these texts, with any run of spaces for a space, and accents composed or not. */
function anyOf(texts: readonly string[]): string {
  const spellings = texts.flatMap((text) => [tidy(text).toLowerCase(), keyOf(text), keyOf(text).normalize('NFD')]);
  const escaped = (found: string): string =>
    /\s/.test(found) ? String.raw`[\s\p{Z}]+` : String.raw`\x{${found.codePointAt(0)!.toString(16)}}`;
  return [...new Set(spellings)].map((text) => text.replace(/\s+|[^a-z\d]/gu, escaped)).join('|');
}
