// Dates and times that a file stores as numbers become ISO 8601 text, and are then read as a CSV's are.
const SECOND = 1_000_000_000n;
export const MILLISECOND = 1_000_000n;
export const DAY = 86_400n * SECOND;

const remainder = (value: bigint, unit: bigint): bigint => ((value % unit) + unit) % unit;

/** `05:06:07`, with as many groups of three decimals as it needs. Whole days are dropped. */
export function timeText(nanoseconds: bigint): string {
  const ofDay = remainder(nanoseconds, DAY);
  const decimals = String(ofDay % SECOND)
    .padStart(9, '0')
    .replace(/(?:000)+$/, '');
  return new Date(Number(ofDay / MILLISECOND)).toISOString().slice(11, 19) + (decimals && `.${decimals}`);
}

/** `2021-03-04T05:06:07.250` for nanoseconds since 1970, or the date alone at a midnight that has no zone. */
export function momentText(nanoseconds: bigint, zone: 'Z' | '' = ''): string {
  const ofDay = remainder(nanoseconds, DAY);
  const midnight = new Date(Number((nanoseconds - ofDay) / MILLISECOND));
  // Databases write "never" as the largest number that they have.
  if (Number.isNaN(midnight.getTime())) return '';
  const date = midnight.toISOString().split('T')[0]!;
  return ofDay === 0n && !zone ? date : `${date}T${timeText(ofDay)}${zone}`;
}
