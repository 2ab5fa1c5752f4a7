import { counted, EntenteError, quote, Random, type DataSchema, type Job } from '#core';
import type { Dataset, DataSource, SplitSource } from './dataset.js';
import { groupSizes } from './groups.js';
import { positionsFrom, someRows } from './order.js';

const POSITIONS = 2 ** 32;

/** Sets the job's `validation.share` of a party's data aside. Undefined if the job has none. */
export async function holdOut(source: DataSource, job: Job, party: string): Promise<SplitSource | undefined> {
  const { share } = job.validation;
  if (share === undefined) return undefined;
  const random = new Random(job.seed, party, 'validation share');
  if (source.split) return source.split(share, random);
  const groups = source.groups?.() ?? positionsFrom(0, source.rows);
  const sizes = groupSizes(groups);
  if (sizes.length < 2) {
    const all = source.rows > 1 ? `its ${counted(source.rows, 'row')} are all of one group` : 'it has only one row';
    const message = `validation.share cannot split this party's data: ${all}. Give the party more data, or its own --validate.`;
    throw new EntenteError('data', message);
  }
  const held = drawGroups(sizes, share * source.rows, random);
  const encode = encodingOnce(source);
  const side = (isHeld: number): DataSource => {
    const positions = positionsFrom(0, source.rows).filter((row) => held[groups[row]!] === isHeld);
    return partOf(source, positions, { encode, dataset: job.dataset.name });
  };
  return { train: side(0), validation: side(1) };
}

/**
 * 1 for each group that is held out: about `wanted` rows, and a group at least on each side. A group's turn depends on
 * neither its rows nor the groups after it, so rows that are appended later move hardly any of the others across.
 */
function drawGroups(sizes: Uint32Array, wanted: number, random: Random): Uint8Array {
  // A draw and a position in one number sort many times faster than pairs do.
  const order = Float64Array.from(sizes, (_, group) => (random.uint32() >>> 11) * POSITIONS + group)
    .sort()
    .map((packed) => packed % POSITIONS);
  const held = new Uint8Array(sizes.length);
  let [rows, count] = [0, 0];
  for (const group of order) {
    if (rows + sizes[group]! / 2 > wanted || count === sizes.length - 1) continue;
    held[group] = 1;
    rows += sizes[group]!;
    count++;
  }
  if (count === 0) held[order.reduce((smallest, group) => (sizes[group]! < sizes[smallest]! ? group : smallest))] = 1;
  return held;
}

type Encode = (schema: DataSchema) => Promise<Dataset>;

/** Both sides read from one copy. */
function encodingOnce(source: DataSource): Encode {
  const encoded = new WeakMap<DataSchema, Promise<Dataset>>();
  return (schema) => encoded.get(schema) ?? encoded.set(schema, Promise.resolve(source.encode(schema))).get(schema)!;
}

function partOf(
  source: DataSource,
  positions: Uint32Array,
  { encode, dataset }: { encode: Encode; dataset: string },
): DataSource {
  const pick = (all: readonly string[]): string[] => Array.from(positions, (row) => all[row]!);
  return {
    rows: positions.length,
    labelled: source.labelled,
    description: source.description,
    fingerprint: () => source.fingerprint(),
    async moments(schema, power) {
      if ((await source.moments(schema, power, new Uint32Array())).some((sum) => sum !== 0)) {
        const message = `The data set ${quote(dataset)} ignores the positions that its moments are given, so validation.share's rows would count in the scaling. Mend the plugin.`;
        throw new EntenteError('plugin', message);
      }
      return source.moments(schema, power, positions);
    },
    encode: async (schema) => someRows(await encode(schema), positions),
    ids() {
      const ids = source.ids();
      return ids && pick(ids);
    },
    kept: (column) => pick(source.kept(column)),
  };
}
