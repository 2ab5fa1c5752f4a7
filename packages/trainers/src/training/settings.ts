import { z } from 'zod';
import { count, invalidJob } from '#engine';

/** The settings of the built-in loop. A trainer that uses the loop extends them with its own. */
export const loopSettings = z.strictObject({
  local_epochs: count.default(1).describe("Passes over the party's rows in each round."),
  local_steps: count
    .optional()
    .describe(
      "In place of local_epochs and total_epochs: so many batches in each round, going on where the party's last counted round left off. Callbacks see them as one epoch.",
    ),
  total_epochs: count.optional().describe('Passes in the whole run. It makes the last round shorter.'),
  batch_size: z
    .int()
    .refine((size) => size === -1 || size > 0, 'must be at least 1, or -1 for all rows in one batch.')
    .default(32)
    .describe('Rows in a step. -1 is one batch. The short last batch is kept.'),
  shuffle: z.boolean().default(true).describe('false is file order.'),
  optimizer_state: z
    .enum(['keep', 'reset'])
    .default('keep')
    .describe('keep: it stays at the party from round to round. reset: new each round.'),
  clip_grad_norm: z
    .number()
    .positive()
    .optional()
    .describe('The largest L2 norm of all gradients together, applied after clip_grad_value.'),
  clip_grad_value: z.number().positive().optional().describe('The largest size of any one gradient value.'),
  callbacks: z.array(z.unknown()).optional().describe('What the party does around each of its epochs.'),
});

/** The values of `loopSettings`, with the defaults filled in. */
export type LoopSettings = z.output<typeof loopSettings>;

/** `given` is the section as written, since the parsed one always has `local_epochs`. */
export function checkRoundLength(given: Readonly<Record<string, unknown>>): void {
  const rival = ['local_epochs', 'total_epochs'].find((key) => given[key] !== undefined);
  if (rival && given.local_steps !== undefined)
    throw invalidJob(`trainer.local_steps: it counts a round in steps, and ${rival} in epochs. Remove one of them.`);
}

/** With `local_steps`, a round's steps are its one epoch. */
export function epochsIn(round: number, { local_epochs: local, total_epochs: total }: LoopSettings): number {
  return total === undefined ? local : Math.min(local, total - (round - 1) * local);
}
