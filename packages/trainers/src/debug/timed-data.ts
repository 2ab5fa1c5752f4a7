import type { Dataset } from '#data';
import { timed, type Profile } from '#engine';

/** The same rows, with each read in the profile. */
export function timedData(data: Dataset, profile: Profile): Dataset {
  const read: Dataset['read'] = (positions, ...rest) => {
    const span = { lane: 'data', name: 'read', details: { rows: positions.length } };
    return timed(profile, span, () => data.read(positions, ...rest));
  };
  return new Proxy(data, {
    // Hides the brand of a HeldRows, whose rows the loop would borrow without a read.
    has: (target, key) => typeof key !== 'symbol' && key in target,
    get(target, key) {
      const member: unknown = Reflect.get(target, key);
      return key === 'read' ? read : typeof member === 'function' ? (member.bind(target) as unknown) : member;
    },
  });
}
