// A kind of job: a histogram of each column over all parties' rows.
import { defineTask, defineWorkflow, z } from 'entente/workflows';

const edges = z
  .array(z.number())
  .min(1)
  .refine((list) => list.every((edge, i) => i === 0 || edge > list[i - 1]), 'give the edges in rising order.');

// The edges come from the job that the party consented to, so a server cannot close in on one row with edges of its own.
const count = defineTask({
  name: 'count',
  input: z.object({ column: z.string() }),
  sum(party, { input: { column } }) {
    const cuts = party.settings.edges[column];
    const counts = new Array(cuts.length + 1).fill(0);
    const people = new Set();
    party.numbers(column).forEach((value, row) => {
      if (Number.isNaN(value)) return;
      counts[cuts.findLastIndex((edge) => edge <= value) + 1]++;
      people.add(party.people?.[row] ?? row);
    });
    // The first number says whether this party has enough rows to tell of.
    return people.size >= party.smallestCell ? [1, ...counts] : [0, ...counts.fill(0)];
  },
});

export const histogram = defineWorkflow({
  name: 'histogram',
  version: '1',
  settings: z.object({ edges: z.record(z.string(), edges) }),
  tasks: [count],
  discloses: [{ task: 'count', form: 'sum', what: 'how many rows fall between the edges of each column' }],

  async server(ctx) {
    const columns = ctx.resumed ?? {};
    for (const [column, cuts] of Object.entries(ctx.settings.edges)) {
      if (Object.hasOwn(columns, column)) continue;
      const { sums } = await ctx.sum(count, { input: { column }, length: cuts.length + 2 });
      const [parties, ...counts] = sums;
      // Counts from 1 to 9 are left out, since the results may be published.
      columns[column] = { edges: cuts, counts: counts.map((rows) => (rows > 0 && rows < 10 ? null : rows)), parties };
      await ctx.commit(columns);
      ctx.log.info(`Counted ${JSON.stringify(column)} at ${parties} of ${ctx.parties.length} parties.`);
    }
    return { columns };
  },
});
