import { z } from 'zod';
import { floatTensor, NO_EXTRA_DATA, type ExtraData, type Tensor, type Tensors } from '#core';
import { SHARED } from '#trainers';
import type { Strategy, StrategyRound, Updates } from './strategy.js';

/** Whose tensors the totals hold, and their shares added up. */
const tallySchema = z.object({ parties: z.array(z.string()), share: z.number() });

/** `totals` are the float64 sums of share x tensor. */
type Pool = z.output<typeof tallySchema> & { readonly totals: Tensors };

const EMPTY: Pool = { parties: [], share: 0, totals: new Map() };

interface Sharing {
  /** The trainer's extras that belong to the mean. */
  readonly names: readonly string[];
  readonly roster: readonly string[];
}

/** The server's half of a trainer's `SharedMean`. It keeps its state beside that of `inner`, which sees none of it. */
export function withSharedMean(inner: Strategy, sharing: Sharing): Strategy {
  const answers = new WeakMap<ExtraData, { mean: Tensors; included: ReadonlySet<string> }>();
  return {
    ...(inner.choose && { choose: (round) => inner.choose!(withoutPool(round)) }),
    instruct(round) {
      const { state, party } = round;
      if (!answers.has(state)) {
        const pool = poolIn(state, sharing);
        answers.set(state, { mean: meanOf(pool, sharing), included: new Set(pool.parties) });
      }
      const { mean, included } = answers.get(state)!;
      const instruction = inner.instruct?.(withoutPool(round));
      const extra = joined(instruction?.extra, { tensors: mean, values: { [SHARED.included]: included.has(party) } });
      return { ...instruction, extra };
    },
    async aggregate(round) {
      const own = withoutPool(round);
      const aggregate = await inner.aggregate(own);
      const { totals, ...tally } = await add(poolIn(round.state, sharing), round.updates, sharing);
      const state = joined(aggregate.state ?? own.state, { tensors: totals, values: { [SHARED.tally]: tally } });
      return { ...aggregate, state };
    },
  };
}

/** One party's part cannot be taken out of a sum, so the mean starts again when a party has left the roster. */
function poolIn({ tensors, values }: ExtraData, { names, roster }: Sharing): Pool {
  const tally = tallySchema.safeParse(values[SHARED.tally]).data;
  const onRoster = new Set(roster);
  if (!tally?.parties.every((party) => onRoster.has(party)) || !names.every((name) => tensors.has(name))) return EMPTY;
  return { ...tally, totals: new Map(names.map((name) => [name, tensors.get(name)!])) };
}

async function add(pool: Pool, updates: Updates, { names }: Sharing): Promise<Pool> {
  const [share = 0, lost = 0] = (await updates.sum(SHARED.tally)).data;
  // A party that has lost its state cannot take its old part out either.
  if (lost > 0) return EMPTY;
  const totals = new Map<string, Tensor>();
  for (const name of names) {
    const change = await updates.sum(name);
    const before = pool.totals.get(name)?.data as Float64Array | undefined;
    totals.set(name, before ? { ...change, data: change.data.map((value, i) => value + before[i]!) } : change);
  }
  return { parties: [...new Set([...pool.parties, ...updates.parties])], share: pool.share + share, totals };
}

/** A party that has yet to train counts with zeros. The server cannot know its share, so it takes the others' average. */
function meanOf({ parties, share, totals }: Pool, { roster }: Sharing): Tensors {
  const allShares = (share * roster.length) / parties.length;
  return new Map(
    Array.from(totals, ([name, { shape, data }]) => {
      const mean = new Float32Array(data.length);
      for (let i = 0; i < mean.length; i++) mean[i] = (data as Float64Array)[i]! / allShares;
      return [name, floatTensor(mean, shape)];
    }),
  );
}

function withoutPool<Round extends StrategyRound>(round: Round): Round {
  const tensors = new Map([...round.state.tensors].filter(([name]) => !name.startsWith(SHARED.prefix)));
  const values = Object.fromEntries(Object.entries(round.state.values).filter(([key]) => key !== SHARED.tally));
  return { ...round, state: { tensors, values } };
}

function joined(first: ExtraData | undefined, second: ExtraData): ExtraData {
  const { tensors, values } = first ?? NO_EXTRA_DATA;
  return { tensors: new Map([...tensors, ...second.tensors]), values: { ...values, ...second.values } };
}
