import { BOOLEANS } from '../names.js';

export type Decimal = 'point' | 'comma';

/** A text's value under each convention; NaN where it is no number under that one. */
type Readings = Readonly<Record<Decimal, number>>;

const MARK_CODES = { point: 46, comma: 44 } as const;

const NO_NUMBER: Readings = { point: NaN, comma: NaN };

function pattern(mark: string, thousands: string): RegExp {
  // Groups of three, or the Indian twos before the last three.
  const grouped = `[1-9]\\d{0,2}([${thousands} '’])(?:\\d{3}\\1)*\\d{3}|[1-9]\\d?(?:,\\d{2})+,\\d{3}`;
  return new RegExp(
    `^[+-]?(?:(?:${grouped})(?:[${mark}]\\d*)?|(?:\\d+(?:[${mark}]\\d*)?|[${mark}]\\d+)(?:e[+-]?\\d+)?)$`,
  );
}

/** As accounts write it: `(1.50)`, or SAP's `1.50-`. */
const LEDGER_NEGATIVE = /^\(([^()]+)\)$|^([^-]+)-$/;
const WITH_POINT = pattern('.', ',');
const WITH_COMMA = pattern(',', '.');

/** `key` is a cell's text as `keyOf` gives it. */
export function readingsOf(key: string): Readings {
  const truth = BOOLEANS.get(key) ?? (/^[+-]?(?:inf|infinity|∞)$/.test(key) ? Infinity : undefined);
  if (truth !== undefined) return { point: truth, comma: truth };
  if (!/^[\d+−.,(-]/.test(key)) return NO_NUMBER;
  const text = key.replaceAll('−', '-').replace(LEDGER_NEGATIVE, '-$1$2').replace(/ ?%$/, '');
  const value = isPercentage(key) ? hundredths : Number;
  return {
    point: WITH_POINT.test(text) ? value(text.replace(/[, '’]/g, '')) : NaN,
    comma: WITH_COMMA.test(text) ? value(text.replace(/[. '’]/g, '').replace(',', '.')) : NaN,
  };
}

/** `key` is that of a number. */
export function isPercentage(key: string): boolean {
  return key.includes('%');
}

/** Whether a number has neither a percent sign nor the marks of accounts. A class that has one is a name. */
export function isBare(key: string): boolean {
  return !isPercentage(key) && !LEDGER_NEGATIVE.test(key);
}

/** Moves the point, since dividing would round twice and `16.49%` must equal another party's `0.1649`. */
function hundredths(text: string): number {
  const [digits, exponent = 0] = text.split('e');
  return Number(`${digits!}e${Number(exponent) - 2}`);
}

export function looksNumeric(text: string): boolean {
  const { point, comma } = readingsOf(text.toLowerCase());
  return !Number.isNaN(point) || !Number.isNaN(comma);
}

/** The convention that a text shows, if it is a number under only one. */
export function conventionOf({ point, comma }: Readings): Decimal | undefined {
  if (Number.isNaN(point) === Number.isNaN(comma)) return undefined;
  return Number.isNaN(comma) ? 'point' : 'comma';
}

/** A cell, for messages. */
export interface CellRef {
  readonly line: number;
  readonly column: string;
  readonly text: string;
}

/** Follows what one reading of a file shows about its decimal mark. */
export class DecimalEvidence {
  /** Declared, or shown by `witness`. */
  settled: Decimal | undefined;
  /** The character code of the settled mark, or 0. */
  mark = 0;
  witness: CellRef | undefined;
  /** The first number such as `1,234` that was read while nothing was settled. */
  doubt: CellRef | undefined;
  /** The first of those that has a comma. */
  doubtfulComma: CellRef | undefined;
  /** The first number that contradicts what is settled. */
  conflict: CellRef | undefined;

  /** Doubtful numbers are read as `assumed` says until the mark is settled. */
  constructor(
    readonly assumed: Decimal,
    declared: Decimal | undefined,
  ) {
    if (declared) this.#settle(declared);
  }

  /** Whether doubtful numbers were read under what turned out to be the wrong convention. */
  get misread(): boolean {
    return this.doubt !== undefined && this.settled !== undefined && this.settled !== this.assumed;
  }

  /** The value of a cell, or NaN if it is no number. */
  weigh(readings: Readings, cell: CellRef): number {
    const shown = conventionOf(readings);
    if (shown && !this.settled) {
      this.#settle(shown);
      this.witness = cell;
    }
    if (shown && shown !== this.settled) this.conflict ??= cell;
    if (!this.settled && !Object.is(readings.point, readings.comma)) {
      this.doubt ??= cell;
      if (cell.text.includes(',')) this.doubtfulComma ??= cell;
    }
    return readings[shown ?? this.settled ?? this.assumed];
  }

  #settle(decimal: Decimal): void {
    this.settled = decimal;
    this.mark = MARK_CODES[decimal];
  }
}
