// When a party misses a validation, the pooled measures jump although the model has not changed that much. So rounds
// on different parties' rows are chain-linked, as a price index is: the first round of a stretch on other rows counts as
// equal to the round before, and only changes within a stretch count. Measuring one model on both sets of rows would
// be exact, but the difference of the two sums is the absent party's own tally.
import { z } from 'zod';
import type { Measures } from '#core';

const measures = z.record(z.string(), z.number());

/** On these parties' rows, the measures `from` count as `to`. Both are empty for the run's first rows. */
const link = z.object({ parties: z.array(z.string()), rows: z.number(), from: measures, to: measures });

export const chainSchema = z.object({
  current: link,
  /** The one with the most rows so far. Rounds on them compare directly, whatever came between. */
  widest: link,
  /** What the newest validated round counts as. */
  newest: measures,
});

export type Chain = z.output<typeof chainSchema>;

export const linkedRound = z.object({
  /** Whose rows the round was validated on. */
  parties: z.array(z.string()),
  /** What its measures count as, against the other rounds'. */
  validation: measures,
  /** Its rows are new to the chain and no fewer than the round before had, so it takes that round's place. */
  succeeds: z.literal(true).optional(),
});

export type LinkedRound = z.output<typeof linkedRound>;

/** `linked` is undefined for as long as the measures count as they are. `parties` must be sorted. */
export function extendChain(
  before: Chain | undefined,
  parties: readonly string[],
  { rows = 0, ...own }: Measures,
): { chain: Chain; linked: LinkedRound | undefined } {
  const known = before && [before.current, before.widest].find((other) => other.parties.join() === parties.join());
  const current = known ?? { parties: [...parties], rows, from: before ? own : {}, to: before?.newest ?? {} };
  const { from, to } = current;
  const moved = (name: string, value: number): number =>
    Object.hasOwn(from, name) && Object.hasOwn(to, name) ? to[name]! + (value - from[name]!) : value;
  const newest = Object.fromEntries(Object.entries(own).map(([name, value]) => [name, moved(name, value)]));
  const chain = { current, widest: before && before.widest.rows >= rows ? before.widest : current, newest };
  if (Object.keys(from).length === 0) return { chain, linked: undefined };
  const succeeds = !known && rows >= before!.current.rows;
  return { chain, linked: { parties: [...parties], validation: { ...newest, rows }, ...(succeeds && { succeeds }) } };
}
