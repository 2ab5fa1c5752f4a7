import { z } from 'zod';
import { EntenteError } from '../errors.js';
import { isRecord, type Json } from '../json.js';
import { Random } from '../random.js';
import { parseSettings } from '../settings.js';
import { counted, quote } from '../text.js';
import { MOST_CONFIGURATIONS, type Choices } from './settings.js';

/** Drawn numbers are cut to this, so that the leaderboard shows them whole and another machine draws the same. */
const DIGITS = 6;
/** How often a draw may repeat an earlier one before the space is taken to be used up. */
const MOST_REPEATS = 200_000;

const bounds = z
  .tuple([z.number(), z.number()], 'must be [low, high].')
  .refine(([low, high]) => low < high, 'must be [low, high], with low below high.');

const rangeSchema = z
  .strictObject({ uniform: bounds.optional(), log_uniform: bounds.optional(), integer: z.boolean().default(false) })
  .refine((range) => !range.uniform !== !range.log_uniform, 'give either uniform or log_uniform.')
  .refine((range) => !range.log_uniform || range.log_uniform[0] > 0, 'log_uniform must start above 0.')
  .refine(
    (range) => !range.integer || (range.uniform ?? range.log_uniform ?? []).every(Number.isInteger),
    'with integer, both ends must be whole numbers.',
  );

type Range = z.output<typeof rangeSchema>;

/** The values that one setting can take. */
interface Dimension {
  readonly path: string;
  readonly size: number;
  readonly list?: readonly Json[];
  /** A position in the list, or the value itself. */
  draw(random: Random): number;
}

function dimensionsOf(space: Choices): Dimension[] {
  const entries = Object.entries(space);
  if (entries.length === 0) throw new EntenteError('job', 'search.space: is empty. Give it a setting to vary.');
  return entries.map(([path, values]) => {
    const place = `search.space.${path}`;
    if (isRecord(values) && !path.includes('.')) {
      const example = path === 'nn_define' ? 'nn_define.0.out_features' : `${path}.${Object.keys(values)[0] ?? 'lr'}`;
      const message = `${place}: must be a list of whole sections. To vary one setting in it, write a dotted path, such as ${quote(example)}.`;
      throw new EntenteError('job', message);
    }
    if (isRecord(values)) return rangeOf(path, parseSettings(rangeSchema, values, place));
    if (!Array.isArray(values) || values.length === 0) {
      const message = `${place}: must be a list of choices, or a range such as { log_uniform: [0.001, 0.1] }.`;
      throw new EntenteError('job', message);
    }
    return { path, size: values.length, list: values as Json[], draw: (random) => random.below(values.length) };
  });
}

function rangeOf(path: string, { uniform, log_uniform: logarithmic, integer }: Range): Dimension {
  const [low, high] = (uniform ?? logarithmic)!;
  const end = integer ? high + 1 : high;
  const draw = (random: Random): number => {
    const value = uniform ? random.uniform(low, end) : Math.exp(random.uniform(Math.log(low), Math.log(end)));
    return Math.min(high, Math.max(low, integer ? Math.floor(value) : Number(value.toPrecision(DIGITS))));
  };
  return { path, size: integer ? end - low : Infinity, draw };
}

function sizeOfSpace(dimensions: readonly Dimension[]): number {
  return dimensions.reduce((product, { size }) => product * size, 1);
}

/** Every combination, the last key fastest. */
export function gridOf(space: Choices): Choices[] {
  const dimensions = dimensionsOf(space);
  const range = dimensions.find(({ list }) => !list);
  if (range) {
    const message = `search.space.${range.path}: a grid takes lists only. List the values, or set search.method to random.`;
    throw new EntenteError('job', message);
  }
  const size = sizeOfSpace(dimensions);
  if (size > MOST_CONFIGURATIONS) {
    const message = `search.space: the grid has ${counted(size, 'configuration')}, and the limit is ${MOST_CONFIGURATIONS}. Shorten the lists, or set search.method to random.`;
    throw new EntenteError('job', message);
  }
  return dimensions.reduce<Choices[]>(
    (grid, { path, list }) => grid.flatMap((choices) => list!.map((value) => ({ ...choices, [path]: value }))),
    [{}],
  );
}

/** So many different combinations, or all that there are. Asking for more leaves the first ones as they were. */
export function drawFrom(space: Choices, count: number, seed: number): Choices[] {
  const dimensions = dimensionsOf(space).map((dimension) => ({
    ...dimension,
    random: new Random(seed, 'search', dimension.path),
  }));
  const wanted = Math.min(count, sizeOfSpace(dimensions));
  const drawn = new Map<string, number[]>();
  for (let draws = 0; drawn.size < wanted && draws < drawn.size + MOST_REPEATS; draws++) {
    const point = dimensions.map((dimension) => dimension.draw(dimension.random));
    drawn.set(point.join(), point);
  }
  return Array.from(drawn.values(), (point) =>
    Object.fromEntries(dimensions.map(({ path, list }, i) => [path, list ? list[point[i]!]! : point[i]!])),
  );
}
