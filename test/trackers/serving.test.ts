import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { ROOT, succeed } from '../support/command.js';
import { federation, penguins } from '../support/federation.js';
import { runAll } from '../support/points.js';
import { python } from './support.js';

// These are here because the example needs Python, as the trackers' own readers do.

const MAKE_PICTURES = `
import sys, numpy as np
x = np.random.default_rng(0).integers(0, 256, (40, 6, 5, 3), dtype=np.uint8)
np.savez(sys.argv[1], x=x, y=(x[:, 0, 0, 0] > 127).astype(np.int64))`;

async function expectServedAsPredicted(site, data) {
  const out = join(site.folder, 'predictions.csv');
  await succeed('predict', site.out, '--data', data, '--out', out);
  const predicted = parse(readFileSync(out), { columns: true, bom: true });
  const served = parse(await python(join(ROOT, 'examples/serving/serve.py'), site.out, data), { columns: true });
  expect(new Set(served.map((row) => row.predict_result)).size).toBeGreaterThan(1);
  expect(served.map((row) => [row.predict_result, Number(row.predict_score)])).toEqual(
    predicted.map((row) => [row.predict_result, expect.closeTo(Number(row.predict_score), 4)]),
  );
}

test('serve.py scores a table as `entente predict` does', async () => {
  const site = federation();
  await site.run();
  await expectServedAsPredicted(site, penguins('test'));
});

test('serve.py scores colour pictures in an array as `entente predict` does', async () => {
  const site = federation();
  const data = join(site.folder, 'pictures.npz');
  await python('-c', MAKE_PICTURES, data);
  const job = {
    parties: ['ada'],
    rounds: 10,
    secure_aggregation: false,
    dataset: { name: 'array' },
    nn_define: [{ layer: 'Flatten' }, { layer: 'Linear', out_features: 2 }],
  };
  await runAll(site, job, () => data);
  await expectServedAsPredicted(site, data);
});
