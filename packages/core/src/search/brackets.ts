import { EntenteError } from '../errors.js';
import type { SearchSettings } from './settings.js';

/** A round after which a bracket's configurations are compared, and how many of them go on. */
interface Rung {
  readonly round: number;
  readonly keep: number;
}

/** Configurations that compete with each other: those numbered from `first` on. */
export interface Bracket {
  readonly first: number;
  readonly count: number;
  readonly rungs: readonly Rung[];
}

/**
 * Hyperband's brackets (Li et al. 2018, Algorithm 1) with rounds as the resource, the most eager first. Only the
 * `available` configurations are dealt out, so a small space fills the first bracket alone.
 */
export function bracketsOf(search: SearchSettings, rounds: number, available: number): Bracket[] {
  const { eta = 3, min_rounds: fewest = 1, brackets: wanted = Infinity } = search;
  let deepest = 0;
  while (fewest * eta ** (deepest + 1) <= rounds) deepest++;
  if (deepest === 0) {
    const message = `search: Hyperband can stop nothing early unless rounds is at least min_rounds x eta, which is ${fewest * eta}. Raise rounds, or lower those.`;
    throw new EntenteError('job', message);
  }
  const brackets: Bracket[] = [];
  for (let depth = deepest, first = 0; depth >= 0 && brackets.length < wanted && first < available; depth--) {
    const full = Math.ceil(((deepest + 1) * eta ** depth) / (depth + 1));
    const count = Math.min(full, available - first);
    const rungs = Array.from({ length: depth }, (_, i) => ({
      round: Math.round(rounds / eta ** (depth - i)),
      // A bracket that is not full is thinned at the same rate.
      keep: Math.min(Math.floor(full / eta ** (i + 1)), Math.ceil(count / eta ** (i + 1))),
    }));
    brackets.push({ first, count, rungs });
    first += count;
  }
  return brackets;
}
