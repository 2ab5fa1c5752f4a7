// Whether a party's number column seems to be in another unit. A unit multiplies the mean and the deviation alike,
// while real differences between sites mostly move the mean by less than the rows vary.

/** A number column's filled cells. `count` is Infinity for a scaling that was declared or inherited. */
export interface Sample {
  readonly count: number;
  readonly mean: number;
  readonly deviation: number;
}

/**
 * `apart`: unlike all the others. `smaller` and `larger`: the others look like a mixture of this party's unit and a
 * larger or a smaller one, which is weak evidence until several parties see it from both sides.
 */
export type UnitVerdict = 'apart' | 'smaller' | 'larger';

/** Fewer cells say too little about a spread. */
const ENOUGH_CELLS = 10;
/** Below pounds to the kilogram, 2.2, by enough that lighter people in pounds still show. */
const LEAST_FACTOR = 1.7;
/** Below haemoglobin's 1.61 from mmol/L to g/dL. It counts only where hardly any rows overlap. */
const SMALL = { factor: 1.45, gap: 2 };
/** Where the rows vary as much as their mean, sites differ severalfold in one unit. */
const SKEWED_FACTOR = 5;
/** No site differs from another by this much in both mean and deviation. */
const HUGE_FACTOR = 30;
/** How many deviations apart two means are when most rows no longer overlap, and when none do. */
const APART = 1.25;
const FAR_APART = 8;
const STANDARD_ERRORS = 3;

/** The other parties' rows, which this party's own would pull towards itself and widen. */
export function sampleWithout(all: Sample, own: Sample): Sample {
  const count = all.count - own.count;
  const mean = all.mean + (own.count * (all.mean - own.mean)) / count;
  const squares = (sample: Sample): number => sample.count * (sample.deviation ** 2 + (sample.mean - mean) ** 2);
  const variance = (squares(all) - squares(own)) / count;
  // What is left of a column that never varies is the rounding of the subtraction.
  return { count, mean, deviation: variance * count > 1e-12 * squares(all) ? Math.sqrt(variance) : 0 };
}

export function isConstant({ mean, deviation }: Sample): boolean {
  return deviation <= 1e-9 * Math.abs(mean);
}

export function compareUnits(own: Sample, others: Sample): UnitVerdict | undefined {
  const both = [own, others];
  if (both.some((sample) => !(sample.count >= ENOUGH_CELLS) || isConstant(sample))) return undefined;
  if (both.every(isFlag)) return undefined;
  // Such a scaling only divides, and says little of where the values lie.
  if (others.count === Infinity && others.mean === 0) {
    const size = Math.hypot(own.mean, own.deviation) / others.deviation;
    return size > HUGE_FACTOR || size < HUGE_FACTOR ** -2 ? 'apart' : undefined;
  }
  if (isApart(own, others) || isApart(others, own)) return 'apart';
  return others.count === Infinity ? undefined : mixture(own, others);
}

/** Of 0 and 1. One that is rare at one site and common at another has no unit. */
function isFlag({ mean, deviation }: Sample): boolean {
  return Math.abs(deviation ** 2 - mean * (1 - mean)) <= 0.01 * deviation ** 2;
}

/** Whether `large` looks like `small` in a smaller unit. */
function isApart(small: Sample, large: Sample): boolean {
  const factor = Math.abs(large.mean / small.mean);
  const widening = large.deviation / small.deviation;
  const gap = Math.abs(large.mean - small.mean) / Math.max(large.deviation, small.deviation);
  // One wild cell moves a mean by about one standard error.
  const errors = gap / Math.sqrt(1 / small.count + 1 / large.count);
  const least = Math.min(factor, widening);
  if (widening >= 3 * HUGE_FACTOR || (least >= HUGE_FACTOR && errors >= STANDARD_ERRORS / 2)) return true;
  // Changes and residues lie about 0, and only their spread shows the unit.
  if (Math.min(small.mean, large.mean) < 0 && widening >= 1.5 * SKEWED_FACTOR) return true;
  if (errors < STANDARD_ERRORS) return false;
  if (least >= SKEWED_FACTOR) return true;
  if (factor >= LEAST_FACTOR && gap >= FAR_APART) return true;
  if (gap < APART) return false;
  const isFahrenheit =
    Math.abs(1.8 * small.mean + 32 - large.mean) < large.deviation && widening > 1.3 && widening < 2.5;
  return isFahrenheit || (factor >= (gap >= SMALL.gap ? SMALL.factor : LEAST_FACTOR) && widening >= Math.sqrt(factor));
}

/** If a share of the others' rows were this party's times a factor, their first two moments would give both. */
function mixture(own: Sample, others: Sample): UnitVerdict | undefined {
  if (own.deviation > 0.5 * own.mean) return undefined;
  const first = others.mean / own.mean - 1;
  const second = (others.mean ** 2 + others.deviation ** 2) / (own.mean ** 2 + own.deviation ** 2) - 1;
  const factor = second / first - 1;
  const share = first / (factor - 1);
  if (!(share > 0.15 && share < 1.1) || Math.abs(first) < 0.15) return undefined;
  if (factor >= LEAST_FACTOR) return 'smaller';
  return factor <= 1 / LEAST_FACTOR ? 'larger' : undefined;
}

/** Those whose verdicts on one column stop the run. */
export function conflictingParties(verdicts: ReadonlyMap<string, UnitVerdict>): string[] {
  const giving = (wanted: UnitVerdict): string[] =>
    [...verdicts].flatMap(([party, own]) => (own === wanted ? [party] : []));
  const [apart, smaller, larger] = [giving('apart'), giving('smaller'), giving('larger')];
  if (apart.length > 0) return apart;
  if (Math.min(smaller.length, larger.length) < 2) return [];
  return smaller.length < larger.length ? smaller : larger;
}
