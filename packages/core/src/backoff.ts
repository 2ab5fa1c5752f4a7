interface BackoffOptions {
  readonly firstMs: number;
  readonly longestMs: number;
  /** By default 2. */
  readonly factor?: number;
}

/** Exponential backoff: how long to wait before the next attempt, after `failures` in a row (1 or more). */
export function backoffMs(failures: number, { firstMs, longestMs, factor = 2 }: BackoffOptions): number {
  return Math.min(longestMs, firstMs * factor ** (failures - 1));
}
