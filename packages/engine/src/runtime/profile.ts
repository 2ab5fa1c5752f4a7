import type { JsonObject } from '#core';
import type { Dataset } from '#data';
import { clock } from './thread-messages.js';

/** A stretch of work. Its times are milliseconds since 1970. */
export interface Span {
  /** The row that it is drawn in. One thing happens at a time in each. */
  readonly lane: string;
  readonly name: string;
  readonly began: number;
  readonly ended: number;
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

/** The same rows, with each read in the profile. */
export function timedData(data: Dataset, profile: Profile): Dataset {
  const read: Dataset['read'] = (positions, ...rest) => {
    const span = { lane: 'data', name: 'read', details: { rows: positions.length } };
    return timed(profile, span, () => data.read(positions, ...rest));
  };
  return new Proxy(data, {
    // The loop would borrow the rows of a HeldRows without a read.
    getPrototypeOf: () => Object.prototype,
    get(target, key) {
      const member: unknown = Reflect.get(target, key);
      return key === 'read' ? read : typeof member === 'function' ? (member.bind(target) as unknown) : member;
    },
  });
}
