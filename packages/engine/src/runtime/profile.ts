import type { JsonObject } from '#core';

/** Milliseconds since 1970, fine enough to time a pass, and the same in every thread. */
export function clock(): number {
  return performance.timeOrigin + performance.now();
}

/** A stretch of time, by `clock`. */
export interface Interval {
  readonly began: number;
  readonly ended: number;
}

/** A stretch of work. */
export interface Span extends Interval {
  /** The row that it is drawn in. One thing happens at a time in each. */
  readonly lane: string;
  readonly name: string;
  /** What to call the time since the lane's last span, if that is worth showing. */
  readonly idle?: string | undefined;
  readonly details?: JsonObject | undefined;
}

/** Collects where a party's time goes. It stays at the party. */
export interface Profile {
  add(span: Span): void;
}

/** Runs `action`, and adds the time that it took to the profile, if there is one. */
export async function timed<T>(
  profile: Profile | undefined,
  span: Omit<Span, 'began' | 'ended'>,
  action: () => T | Promise<T>,
): Promise<T> {
  if (!profile) return action();
  const began = clock();
  try {
    return await action();
  } finally {
    profile.add({ ...span, began, ended: clock() });
  }
}
