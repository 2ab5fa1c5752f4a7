// A sheet stores dates, times and durations as numbers of days. Only a cell's format tells them apart.
import { DAY, MILLISECOND, momentText, timeText } from './iso-time.js';

export type NumberReader = (stored: number) => number | string;

/** The formats of time that a workbook names by number alone. Each language shows them in its own way. */
export const BUILT_IN_FORMATS: readonly (readonly [number, string])[] = Object.entries({
  'y-m-d': [
    14, 15, 16, 17, 22, 27, 28, 29, 30, 31, 34, 35, 36, 50, 51, 52, 53, 54, 55, 56, 57, 58, 71, 72, 73, 74, 77, 81,
  ],
  'h:m': [18, 19, 20, 21, 32, 33, 75, 76],
  '[h]:m': [45, 46, 47, 78, 79, 80],
}).flatMap(([code, ids]) => ids.map((id) => [id, code] as const));

/** What shows no part of the value: literal text, padding, and colours, conditions or languages in brackets. */
const DECORATION = /"[^"]*"|[\\_*].|\[(?!(?:h+|m+|s+)\])[^\]]*\]|general|am\/pm|a\/p/g;
const LONGEST_FORMAT = 255;
const MILLISECONDS_A_DAY = 86_400_000;
const DAYS_BEFORE_1970 = { 1900: 25_569n, 1904: 24_107n };
/** Excel counts a 29 February 1900, which never was. */
const FALSE_LEAP_DAY = 60;

/** A sheet shows nothing finer than milliseconds, and a number of days only comes near them. */
const millisecondsIn = (days: number): number => Math.round(days * MILLISECONDS_A_DAY);
const nanosecondsIn = (days: number): bigint => BigInt(millisecondsIn(days)) * MILLISECOND;

export function numberReader(format: string, from1904: boolean): NumberReader {
  const code = format.slice(0, LONGEST_FORMAT).toLowerCase();
  // Such as a postcode, whose leading zeros mark it as a code.
  if (/^0{2,}$/.test(code))
    return (value) => (Number.isSafeInteger(value) && value >= 0 ? String(value).padStart(code.length, '0') : value);
  const [shown = ''] = code
    .replace(DECORATION, '')
    .replace(/(s\]?)[.,]0+/, '$1')
    .split(';');
  if (/[0#?]/.test(shown) || !/[ymdhs]/.test(shown)) return (value) => value;
  const [hasDate, hasHours] = [/[yd]/.test(shown) || !/[hs[]/.test(shown), shown.includes('h')];
  if (shown.includes('[') || (!hasDate && !hasHours)) return (days) => millisecondsIn(days) / 1000;
  return (days) => {
    if (!hasDate || (!from1904 && days > 0 && days < 1)) return timeText(nanosecondsIn(days));
    const early = !from1904 && days > 0 && days < FALSE_LEAP_DAY;
    return momentText(nanosecondsIn(early ? days + 1 : days) - DAYS_BEFORE_1970[from1904 ? 1904 : 1900] * DAY);
  };
}
