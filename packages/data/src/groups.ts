import { counted, EntenteError } from '#core';
import { shareRows, type Share } from './partition.js';
import { positionsFrom } from './positions.js';

/** For each row a number that is equal where the keys are, counting from 0 in order of first appearance. */
export function numberGroups<Key>(keys: Iterable<Key>): Uint32Array {
  const numbers = new Map<Key, number>();
  return Uint32Array.from(keys, (key) => numbers.get(key) ?? numbers.set(key, numbers.size).size - 1);
}

/** How many rows each group has. */
export function groupSizes(groups: Uint32Array): Uint32Array {
  const sizes = new Uint32Array(groups.reduce((count, group) => Math.max(count, group + 1), 0));
  for (const group of groups) sizes[group]!++;
  return sizes;
}

/** Like `shareRows`, but a group goes whole to one party. It counts as of its first row's class. */
export function shareGroups(share: Share, groups: Uint32Array, classes?: ArrayLike<number>): Uint32Array {
  const count = groupSizes(groups).length;
  if (count < share.parties) {
    const message = `${counted(count, 'group')} cannot be dealt to ${share.parties} parties. Use fewer parties, or check dataset.group.`;
    throw new EntenteError('data', message);
  }
  const groupClasses = classes && new Float64Array(count);
  if (groupClasses) for (let row = groups.length - 1; row >= 0; row--) groupClasses[groups[row]!] = classes[row]!;
  const own = new Set(shareRows(share, count, groupClasses));
  return positionsFrom(0, groups.length).filter((row) => own.has(groups[row]!));
}
