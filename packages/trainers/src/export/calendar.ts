import type { Writer } from '#engine';

type Term = string | number;

/** The days from 1 March of the year 0 to 1970, and those in 400 years. A year from March ends in its leap day. */
const [EPOCH, ERA] = [719_468, 146_097];

/** `calendarOf` as nodes, for float64 days since 1970 began. NaN stays NaN. */
export function calendarParts(writer: Writer, days: string): Record<'year' | 'month' | 'weekday', () => string> {
  const named = (term: Term): string =>
    typeof term === 'string' ? term : writer.constant({ dtype: 'float64', shape: [], data: Float64Array.of(term) });
  const binary = (type: string) => (a: Term, b: Term) => writer.op(type, [named(a), named(b)]);
  const [add, sub, mul] = [binary('Add'), binary('Sub'), binary('Mul')];
  const div = (a: Term, b: number): string => writer.op('Floor', [binary('Div')(a, b)]);
  const mod = (a: Term, b: number): string => sub(a, mul(div(a, b), b));
  const day = div(days, 1);
  const months = (): string => {
    const ofEra = mod(add(day, EPOCH), ERA);
    const years = div(sub(add(sub(ofEra, div(ofEra, 1460)), div(ofEra, 36_524)), div(ofEra, ERA - 1)), 365);
    const ofYear = sub(ofEra, sub(add(mul(years, 365), div(years, 4)), div(years, 100)));
    const fromMarch = div(add(mul(ofYear, 5), 2), 153);
    return add(mul(add(mul(div(add(day, EPOCH), ERA), 400), years), 12), add(fromMarch, 2));
  };
  // 1970 began on a Thursday.
  return { year: () => div(months(), 12), month: () => mod(months(), 12), weekday: () => mod(add(day, 3), 7) };
}
