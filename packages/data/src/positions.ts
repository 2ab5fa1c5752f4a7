/** The positions from `start` up to, but not including, `end`. */
export function positionsFrom(start: number, end: number): Uint32Array {
  return new Uint32Array(end - start).map((_, i) => start + i);
}
