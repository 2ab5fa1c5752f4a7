// The ways in which people write dates and moments.
import { keyOf } from './names.js';

export type DateOrder = 'day first' | 'month first';

/** A date as a cell has it. */
export interface WrittenDate {
  readonly year: number;
  /** From 1. If `open`, `month` is the first number and `day` the second, which may be the wrong way round. */
  readonly month: number;
  readonly day: number;
  /** Whether the spelling leaves the order of day and month open, as `03/04/2024` does. */
  readonly open: boolean;
  /** Whether the year has only two digits. */
  readonly short: boolean;
  /** Milliseconds from the day's start, less the offset from UTC. NaN for a zone that is only named, such as `CST`. */
  readonly time: number;
}

const DAY = 86_400_000;
const LONGEST = 80;
const LANGUAGES = ['en', 'en-GB', 'de', 'fr', 'es', 'it', 'pt', 'nl', 'sv', 'da', 'nb', 'pl', 'tr', 'ru'];

const CLOCK =
  /(?:(?<=\d)t|[ :_]|, ?| at )(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?(?: ?([ap])\.?m\.?)?(?: ?(z|utc|gmt)?([+-]\d\d(?::?\d\d)?)?(?: \(.*\)|\[.*\])?|( [a-z]{2,5}))(?= \d{4}$|$)/;
const YEAR_FIRST = /^(\d{4})(?:([-/.]) ?(\d\d?)\2 ?(\d\d?)\.?|[年년] ?(\d\d?)[月월] ?(\d\d?)[日일])$/;
const COMPACT = /^((?:19|20)\d\d)(\d\d)(\d\d)(?:t(\d\d)(\d\d)(\d\d)?z?)?$/;
/** With points and a short year, `1.2.10` is as likely a version or a code. */
const YEAR_LAST = /^(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)$/;
const MONTH_ONLY = /^(?:((?:19|20)\d\d)[-/](\d\d)|(\d\d?)[-/]((?:19|20)\d\d))$/;
const FILLERS = new Set(['st', 'nd', 'rd', 'th', 'er', 'of', 'de', 'г']);

let names: { months: Map<string, number>; weekdays: Set<string> } | undefined;

function namesInUse(): NonNullable<typeof names> {
  const spelt = (part: 'month' | 'weekday', dates: readonly number[]) =>
    LANGUAGES.flatMap((language) =>
      (['long', 'short'] as const).flatMap((width) => {
        const format = new Intl.DateTimeFormat(language, { [part]: width, day: 'numeric', timeZone: 'UTC' });
        return dates.map((date, i) => {
          const { value } = format.formatToParts(date).find(({ type }) => type === part)!;
          return [keyOf(value).replace('.', ''), i + 1] as const;
        });
      }),
    );
  const each = (count: number, date: (i: number) => number) => Array.from({ length: count }, (_, i) => date(i));
  return (names ??= {
    months: new Map(
      spelt(
        'month',
        each(12, (i) => Date.UTC(2000, i)),
      ),
    ),
    weekdays: new Set(
      spelt(
        'weekday',
        each(7, (i) => i * DAY),
      ).map(([name]) => name),
    ),
  });
}

/** Undefined unless the text is a day or a moment that exists, in one order of day and month at least. */
export function writtenDate(text: string): WrittenDate | undefined {
  if (text.length > LONGEST || !/\d\d/.test(text)) return undefined;
  const key = keyOf(text);
  const clock = CLOCK.exec(key);
  const time = clock ? timeOf(clock) : 0;
  if (time === undefined) return undefined;
  const day = clock ? key.replace(CLOCK, '').replace(/,$/, '') : key;
  const found = inNumbers(day) ?? withMonthName(day);
  const date = found && { ...found, time: found.time + time };
  return date && (exists(date, 'month first') || exists(date, 'day first')) ? date : undefined;
}

export function isDate(text: string): boolean {
  return writtenDate(text) !== undefined;
}

/** Whether most of these texts are dates, as beside one common `alive`, or most of the rows that hold them. */
export function areDates(texts: readonly { readonly text: string; readonly rows: number }[]): boolean {
  const dates = texts.filter(({ text }) => isDate(text));
  const rowsOf = (some: typeof texts): number => some.reduce((sum, { rows }) => sum + rows, 0);
  return 2 * dates.length > texts.length || 2 * rowsOf(dates) > rowsOf(texts);
}

function timeOf([, hours, minutes, seconds = '0', half, , offset, zone]: RegExpExecArray): number | undefined {
  const [hour, minute, second] = [Number(hours), Number(minutes), Number(seconds.replace(',', '.'))];
  if (hour > (half ? 12 : 24) || minute > 59 || second >= 61) return undefined;
  if (zone) return NaN;
  const ahead = offset
    ? 60 * Number(offset.slice(0, 3)) + Number(`${offset.charAt(0)}0${offset.slice(3).slice(-2)}`)
    : 0;
  const ofDay = half ? (hour % 12) + (half === 'p' ? 12 : 0) : hour;
  return Math.round(((ofDay * 60 + minute - ahead) * 60 + second) * 1000);
}

function dateOf(year: string, month: string | number, day: string, more?: Partial<WrittenDate>): WrittenDate {
  const numbers = { year: Number(year), month: Number(month), day: Number(day) };
  return { ...numbers, open: false, short: year.length === 2, time: 0, ...more };
}

function inNumbers(key: string): WrittenDate | undefined {
  let parts = YEAR_FIRST.exec(key);
  if (parts) return dateOf(parts[1]!, parts[3] ?? parts[5]!, parts[4] ?? parts[6]!);
  if ((parts = YEAR_LAST.exec(key))) return dateOf(parts[4]!, parts[1]!, parts[3]!, { open: true });
  if ((parts = MONTH_ONLY.exec(key))) return dateOf(parts[1] ?? parts[4]!, parts[2] ?? parts[3]!, '1');
  if (!(parts = COMPACT.exec(key))) return undefined;
  const [, year, month, day, hours = 0, minutes = 0, seconds = 0] = parts;
  return dateOf(year!, month!, day!, { time: ((Number(hours) * 60 + Number(minutes)) * 60 + Number(seconds)) * 1000 });
}

function withMonthName(key: string): WrittenDate | undefined {
  if (!/^[\p{L}\d ,./'’-]+$/u.test(key) || !/\p{L}{3}/u.test(key)) return undefined;
  const { months, weekdays } = names ?? namesInUse();
  const tokens = key.match(/\d+|\p{L}+/gu)!.filter((token) => !FILLERS.has(token));
  if (tokens.length === 4 && weekdays.has(tokens[0]!)) tokens.shift();
  const [name, ...others] = tokens.filter((token) => !/^\d/.test(token));
  const month = others.length === 0 ? months.get(name ?? '') : undefined;
  const numbers = tokens.filter((token) => token !== name);
  if (month === undefined || numbers.length > 2) return undefined;
  const [year, day = '1'] = numbers[0]!.length === 4 ? numbers : numbers.reverse();
  // Without a day or a separator, `Mar10` is as likely a code.
  if (!/^(?:\d\d|(?:1[6-9]|2\d)\d\d)$/.test(year!) || (numbers.length === 1 && /^[\p{L}\d]+$/u.test(key)))
    return undefined;
  return day.length <= 2 ? dateOf(year!, month, day) : undefined;
}

function exists(date: WrittenDate, order: DateOrder): boolean {
  return !Number.isNaN(startOf(date, order));
}

function startOf({ year, month, day, open }: WrittenDate, order: DateOrder): number {
  const [ownMonth, ownDay] = open && order === 'day first' ? [day, month] : [month, day];
  const start = new Date(0);
  start.setUTCFullYear(year, ownMonth - 1, ownDay);
  return start.getUTCMonth() === ownMonth - 1 && start.getUTCDate() === ownDay ? start.getTime() : NaN;
}

/** The only order in which an open date exists, if there is only one. */
export function orderShownBy(date: WrittenDate): DateOrder | undefined {
  const dayFirst = exists(date, 'day first');
  return dayFirst === exists(date, 'month first') ? undefined : dayFirst ? 'day first' : 'month first';
}

/** Days since 1970 began, in UTC, with the time as a fraction. NaN if there is no such day in this order. */
export function daysOf(date: WrittenDate, order: DateOrder): number {
  return (startOf(date, order) + date.time) / DAY;
}

/** The order in a format such as `DD/MM/YYYY`, `%m/%d/%Y` or `dmy`. */
export function orderOfFormat(format: string): DateOrder | undefined {
  const [, first, second] = /^%?([dm])\1?[-/. ]?%?([dm])\2?[-/. ]?%?y{1,4}(?:$|[ t])/.exec(format.toLowerCase()) ?? [];
  return first === second ? undefined : first === 'd' ? 'day first' : 'month first';
}

/** What a number of days gives as its year, its month from 0, and its weekday from Monday as 0. */
export function calendarOf(days: number): { year: number; month: number; weekday: number } {
  const date = new Date(Math.floor(days) * DAY);
  return { year: date.getUTCFullYear(), month: date.getUTCMonth(), weekday: (date.getUTCDay() + 6) % 7 };
}
