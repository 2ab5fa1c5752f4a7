// The workflow plugin of the fixture sets. Stored consents hold its name, version and words, so those never change.
import { defineTask, defineWorkflow, z } from 'entente/workflows';

const total = defineTask({
  name: 'total',
  input: z.object({ step: z.int() }),
  sum: (party, { input }) => [input.step * party.numbers('width').reduce((sum, value) => sum + value, 0)],
});

export const totals = defineWorkflow({
  name: 'totals',
  version: '1',
  settings: z.object({ steps: z.int() }),
  tasks: [total],
  discloses: [{ task: 'total', form: 'sum', what: 'the total of a column' }],
  async server(ctx) {
    const totals = ctx.resumed ?? [];
    while (totals.length < ctx.settings.steps) {
      const step = totals.length + 1;
      totals.push(...(await ctx.sum(total, { input: { step }, length: 1 })).sums);
      await ctx.commit(totals);
      ctx.log.info('Added up.', { step });
    }
    return { totals };
  },
});
