/** The value of a 16-bit float that has this many fraction bits. */
export function smallFloat(bits: number, fractionBits: number): number {
  const top = 0x7fff >> fractionBits;
  const exponent = (bits >> fractionBits) & top;
  const fraction = (bits & ((1 << fractionBits) - 1)) / (1 << fractionBits);
  const sign = bits & 0x8000 ? -1 : 1;
  if (exponent === top) return fraction === 0 ? sign * Infinity : NaN;
  return sign * (exponent === 0 ? 2 * fraction : 1 + fraction) * 2 ** (exponent - (top >> 1));
}
