// entente simulate ... --plugin examples/plugins/csv-tracker.js --tracker csv
import { appendFile, readFile, truncate } from 'node:fs/promises';
import { join } from 'node:path';
import { defineTracker } from 'entente/core';
import { z } from 'entente/trainers';

/** Writes one measure as a table in the run's folder, with a line for each point. */
export const csv = defineTracker({
  name: 'csv',
  version: '1',
  settings: z.strictObject({ measure: z.string().default('train_loss') }),
  local: true,
  create: ({ measure }) => ({
    async open({ folder, revision }) {
      const path = join(folder, `measure-${revision}.csv`);
      await appendFile(path, '');
      // What it holds after a crash: the whole lines.
      const lines = (await readFile(path, 'utf8')).match(/.*\n/g) ?? [];
      await truncate(path, lines.join('').length);
      return {
        held: lines.length,
        add: (points) =>
          appendFile(path, points.map((point) => `${point.step},${point.measures[measure] ?? ''}\n`).join('')),
      };
    },
  }),
});
