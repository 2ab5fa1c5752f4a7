import { EntenteError } from '../errors.js';

/** Some steps of DP-SGD: each takes every row, or person, with probability `rate`, and adds `noise` times the clipping bound. */
export interface PrivacyCost {
  readonly rate: number;
  readonly noise: number;
  readonly steps: number;
}

/** The noise multipliers that are accounted for. Less hides nothing, and more teaches nothing. */
export const NOISE_RANGE = { least: 0.01, most: 10_000 } as const;

/** The usual grid of Rényi orders, and some large ones for a small epsilon. */
const ORDERS = [
  ...Array.from({ length: 99 }, (_, i) => 1 + (i + 1) / 10),
  ...Array.from({ length: 54 }, (_, i) => 11 + i),
  ...[80, 96, 128, 192, 256, 512, 1024],
];

const POINTS_PER_DEVIATION = 8;
const TAIL_DEVIATIONS = 12;

/** Adds up what steps cost in Rényi differential privacy, between data sets that differ by adding or removing a row. */
export class Accountant {
  readonly #kinds = new Map<string, { readonly divergences: readonly number[]; steps: number }>();

  constructor(costs: Iterable<PrivacyCost> = []) {
    for (const cost of costs) this.add(cost);
  }

  add(cost: PrivacyCost): void {
    this.#kindOf(cost).steps += cost.steps;
  }

  /** The epsilon of all steps so far and, if it is given, of `further` too (Balle et al. 2020, Theorem 21). */
  epsilon(delta: number, further?: PrivacyCost): number {
    const pending = further && this.#kindOf(further);
    const spent = [...this.#kinds.values()]
      .map((kind) => ({ ...kind, steps: kind.steps + (kind === pending ? further!.steps : 0) }))
      .filter(({ steps }) => steps > 0);
    if (spent.length === 0) return 0;
    const bounds = ORDERS.map((order, i) => {
      const divergence = spent.reduce((sum, { divergences, steps }) => sum + steps * divergences[i]!, 0);
      return divergence + Math.log1p(-1 / order) - Math.log(delta * order) / (order - 1);
    });
    return Math.max(0, Math.min(...bounds));
  }

  #kindOf({ rate, noise }: PrivacyCost) {
    const key = `${rate} ${noise}`;
    const kind = this.#kinds.get(key) ?? { divergences: ORDERS.map((order) => renyi(rate, noise, order)), steps: 0 };
    this.#kinds.set(key, kind);
    return kind;
  }
}

type Target = Omit<PrivacyCost, 'noise'> & { readonly epsilon: number; readonly delta: number };

/** The least noise multiplier, to four digits, with which these steps stay within `epsilon`, after what is `spent`. */
export function noiseFor({ epsilon, delta, ...run }: Target, spent = new Accountant()): number {
  const suffices = (noise: number): boolean => spent.epsilon(delta, { ...run, noise }) <= epsilon;
  let [low, high]: [number, number] = [NOISE_RANGE.least, NOISE_RANGE.most];
  if (!suffices(high)) {
    throw new EntenteError('job', `privacy.epsilon: no noise keeps so many steps within ${epsilon}. Raise it.`);
  }
  for (;;) {
    const middle = Number(Math.sqrt(low * high).toPrecision(4));
    if (middle === low || middle === high) return high;
    if (suffices(middle)) high = middle;
    else low = middle;
  }
}

/**
 * One step's Rényi divergence (Mironov, Talwar and Zhang 2019): the log of the mean, over z from N(0, noise²), of
 * (1 - rate + rate x exp((2z - 1) / (2 noise²))) to the order's power. The integrand is smooth and dies away, so the
 * trapezoid rule is exact to rounding, for whole and fractional orders alike.
 */
function renyi(rate: number, noise: number, order: number): number {
  const [logLeft, logTaken] = [Math.log1p(-rate), Math.log(rate)];
  let logSum = -Infinity;
  for (let t = -TAIL_DEVIATIONS; t <= order / noise + TAIL_DEVIATIONS; t += 1 / POINTS_PER_DEVIATION) {
    const logRatio = logAdd(logLeft, logTaken + (t - 0.5 / noise) / noise);
    logSum = logAdd(logSum, order * logRatio - (t * t) / 2);
  }
  return Math.max(0, logSum - Math.log(POINTS_PER_DEVIATION * Math.sqrt(2 * Math.PI))) / (order - 1);
}

function logAdd(a: number, b: number): number {
  return Math.max(a, b) + Math.log1p(Math.exp(-Math.abs(a - b)));
}
