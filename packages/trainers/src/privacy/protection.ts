import { DEFAULT_DELTA, deltaFor, EntenteError, type Job, type PrivacyUnit } from '#core';
import { groupSizes, type DataSource } from '#data';

/** Whom a party's guarantee is for, and at which delta. */
export interface Protection {
  readonly unit: PrivacyUnit;
  /** How many rows or people there are. Nothing else about the data's size may show. */
  readonly count: number;
  readonly delta: number;
  /** Each row's person, counting from 0. */
  readonly groups?: Uint32Array | undefined;
}

/**
 * For a job with a `privacy` section. Throws if its guarantee would say nothing about this data. The job of a run that
 * is `underWay` cannot be mended, so data that has outgrown its delta gets a smaller one.
 */
export function protectionOf(
  job: Pick<Job, 'privacy' | 'dataset'>,
  source: Pick<DataSource, 'rows' | 'groups'>,
  { underWay = false } = {},
): Protection {
  if (job.privacy!.unit) return { unit: 'party', count: 1, delta: job.privacy!.delta };
  const groups = source.groups?.();
  if (!groups && job.dataset.group !== undefined) {
    const message = `privacy: the job names dataset.group, but its data set does not say whose each row is, so no person can be protected. Give the data set's source groups().`;
    throw new EntenteError('job', message);
  }
  const count = groups ? groupSizes(groups).length : source.rows;
  const asked = job.privacy!.delta;
  const [unit, delta] = [groups ? 'person' : 'row', deltaFor(asked, count)] as const;
  if (delta === asked || asked === DEFAULT_DELTA || underWay) return { unit, count, delta, groups };
  const message = `privacy.delta: ${asked} is at least one over this party's number of ${groups ? 'people' : 'rows'}, which allows a whole ${unit} to show. Leave it out, and each party takes one that suits its size.`;
  throw new EntenteError('job', message);
}

/** Some rows, each with the share of the clipping bound that it may use. */
export interface Sample {
  readonly positions: Uint32Array;
  readonly shares: Float32Array;
}

/** Turns sampled rows or people into rows. A person's rows share one bound, so together they stay within it. */
export function rowsOfUnits({ groups }: Protection): (units: Uint32Array) => Sample {
  if (!groups) return (positions) => ({ positions, shares: new Float32Array(positions.length).fill(1) });
  const sizes = groupSizes(groups);
  const starts = new Uint32Array(sizes.length + 1);
  sizes.forEach((size, person) => (starts[person + 1] = starts[person]! + size));
  const [byPerson, next] = [new Uint32Array(groups.length), starts.slice()];
  groups.forEach((person, row) => (byPerson[next[person]!++] = row));
  return (people) => {
    const rows = [...people].flatMap((person) => [...byPerson.subarray(starts[person], starts[person + 1])]);
    return { positions: Uint32Array.from(rows), shares: Float32Array.from(rows, (row) => 1 / sizes[groups[row]!]!) };
  };
}
