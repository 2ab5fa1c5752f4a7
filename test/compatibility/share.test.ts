// Entente 0.1.0 held rows out by their position.
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { succeed } from '../support/command.js';
import { scratch } from '../support/scratch.js';
import { federation, historyOf } from '../support/federation.js';
import { readJson } from './play.js';

test('a run that 0.1.0 began keeps its held-out rows, and so does an evaluation of its model', async () => {
  const set = scratch();
  cpSync(join(import.meta.dirname, 'fixtures/share'), set, { recursive: true });
  const [out, job] = [join(set, 'run'), readJson(set, 'job.json')];
  writeFileSync(join(set, 'job.json'), JSON.stringify({ ...job, rounds: 3 }));
  await succeed(
    'simulate',
    join(set, 'job.json'),
    '--party',
    join(set, 'a.csv'),
    '--party',
    join(set, 'b.csv'),
    '--out',
    out,
  );
  // What 0.1.0 itself gives in round 3.
  const validation = { loss: expect.closeTo(0.102461, 5), mae: expect.closeTo(0.277909, 5), rows: 30 };
  expect(historyOf(out).at(-1)).toMatchObject({ round: 3, train_loss: expect.closeTo(0.120783, 5), validation });

  const site = federation();
  const server = await site.serve({ ...job, dataset: {}, rounds: 0, initial_weights: out });
  for (const name of job.parties) {
    site.party(name, { data: join(set, `${name}.csv`), state: join(out, 'parties', name) });
  }
  expect((await server.finished).last.validation).toMatchObject(validation);
});
