import type { Dataset } from '#data';
import { timed, type Profile } from '#engine';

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
