import type { ParquetParsers, SchemaElement } from 'hyparquet';
import { DAY, MILLISECOND, momentText, timeText } from './iso-time.js';
import type { Hint } from './parquet-hints.js';

/** Turns a stored value, which is not null, into a cell. */
export type Conversion = (stored: never) => unknown;

/** Dates and moments reach their conversion as nanoseconds since 1970. */
export const parsers: Partial<ParquetParsers> = {
  dateFromDays: (days) => BigInt(days) * DAY,
  timestampFromMilliseconds: (count) => count * MILLISECOND,
  timestampFromMicroseconds: (count) => count * 1000n,
  timestampFromNanoseconds: (count) => count,
};

const PER_SECOND = { MILLIS: 1e3, MICROS: 1e6, NANOS: 1e9 };
const MONTHS_IN: Readonly<Record<string, number>> = { M: 1, 'Q-DEC': 3, 'Y-DEC': 12, 'A-DEC': 12 };
const NANOSECONDS_IN: Readonly<Record<string, bigint>> = { D: DAY, h: DAY / 24n, min: DAY / 1440n, s: DAY / 86_400n };

/** For a field of dates, moments or times of day, which become text. */
export function timeConversion(element: SchemaElement, hint: Hint): Conversion | undefined {
  const { type, converted_type: converted = '', logical_type: logical } = element;
  if (logical?.type === 'TIMESTAMP' || type === 'INT96' || /^(?:DATE|TIMESTAMP_)/.test(converted)) {
    const zone = logical?.type === 'TIMESTAMP' && logical.isAdjustedToUTC ? 'Z' : '';
    return (nanoseconds: bigint) => momentText(nanoseconds, zone);
  }
  const perSecond = hint.duration ? undefined : timeUnitOf(element);
  if (perSecond) return (count: bigint | number) => timeText(BigInt(count) * BigInt(1e9 / perSecond));
  const [months, length] = [MONTHS_IN[hint.period ?? ''], NANOSECONDS_IN[hint.period ?? '']];
  if (length) return (count: bigint) => momentText(count * length);
  if (months) return (count: bigint) => momentText(BigInt(Date.UTC(1970, Number(count) * months)) * MILLISECOND);
  return undefined;
}

/** For any other field whose values are not cells as they are. It takes the mark off an interval. */
export function valueConversion(element: SchemaElement, hint: Hint): Conversion | undefined {
  const perSecond = hint.duration ? (timeUnitOf(element) ?? hint.perSecond) : undefined;
  if (perSecond) return (count: bigint | number) => Number(count) / perSecond;
  if (element.type === 'FLOAT') return asWritten;
  if (element.converted_type === 'INTERVAL') {
    // hyparquet refuses intervals, but gives the bytes of a field without a type.
    delete element.converted_type;
    return intervalSeconds;
  }
  const isBytes = element.type === 'FIXED_LEN_BYTE_ARRAY' && !element.converted_type && !element.logical_type;
  return isBytes ? (bytes: Uint8Array) => `0x${Buffer.from(bytes).toString('hex')}` : undefined;
}

function timeUnitOf({ converted_type: converted, logical_type: logical }: SchemaElement): number | undefined {
  if (logical?.type === 'TIME') return PER_SECOND[logical.unit];
  return converted === 'TIME_MILLIS' ? 1e3 : converted === 'TIME_MICROS' ? 1e6 : undefined;
}

/** Months, days and milliseconds. A month is 30 days, as in DuckDB, which writes these. */
function intervalSeconds({ buffer, byteOffset }: Uint8Array): number {
  const parts = new DataView(buffer, byteOffset, 12);
  return (30 * parts.getInt32(0, true) + parts.getInt32(4, true)) * 86_400 + parts.getUint32(8, true) / 1000;
}

/** The float32 nearest to 46.4 is 46.40000153. This gives 46.4 back, as a CSV of the same table would. */
function asWritten(value: number): number {
  const scale = 10 ** (6 - Math.floor(Math.log10(Math.abs(value))));
  const short = Math.round(value * scale) / scale;
  return scale > 1 && Math.fround(short) === value ? short : value;
}
