// A sum with no rounding, kept as digits in base 2^24. Digits are whole numbers that need not be carried, so two such
// sums add up digit by digit, and a float64 holds a digit exactly for 2^29 terms.
const DIGIT_BITS = 24;
const FRACTION_DIGITS = 13;

/** Enough for the square of any float32: from 2^-312 to 2^264. */
export const EXACT_SUM_SIZE = 24;

/** What `readExactSum` gives for a sum of 1. */
export const EXACT_ONE = 1n << BigInt(DIGIT_BITS * FRACTION_DIGITS);

const UNITS = Float64Array.from({ length: EXACT_SUM_SIZE }, (_, i) => 2 ** (DIGIT_BITS * (i - FRACTION_DIGITS)));

/** Adds a float32, or the product of two, to the sum that starts at `tally[start]`. */
export function addExactly(tally: Float64Array, start: number, value: number): void {
  const top = Math.floor((Math.log2(Math.abs(value)) + 1) / DIGIT_BITS) + FRACTION_DIGITS;
  for (let i = top, rest = value; i >= 0 && rest !== 0; i--) {
    const digit = Math.trunc(rest / UNITS[i]!);
    tally[start + i]! += digit;
    rest -= digit * UNITS[i]!;
  }
}

/** Leaves only the sum's value. Digits that were not carried show a term of another size than the rest by itself. */
export function carry(tally: Float64Array, start: number): void {
  for (let i = start; i < start + EXACT_SUM_SIZE - 1; i++) {
    const over = Math.floor(tally[i]! / 2 ** DIGIT_BITS);
    tally[i]! -= over * 2 ** DIGIT_BITS;
    tally[i + 1]! += over;
  }
}

export function readExactSum(tally: Float64Array, start: number): bigint {
  const digits = tally.subarray(start, start + EXACT_SUM_SIZE);
  return digits.reduceRight((sum, digit) => (sum << BigInt(DIGIT_BITS)) + BigInt(Math.round(digit)), 0n);
}
