import { expect, test } from 'vitest';
import { SILENT } from '#core';
import { scratch } from '../../../../../../test/support/scratch.js';
import { Budget } from './budget.js';

const COST = { rate: 0.1, noise: 2, steps: 10 };

async function trainRoundOne(times, limit) {
  const budget = await Budget.open(scratch(), {
    run: '0123456789abcdef',
    job: 'a'.repeat(64),
    privacy: { noise_multiplier: 2, delta: 1e-5, max_grad_norm: 1 },
    dataset: { name: 'table' },
    source: { rows: 100 },
    fingerprint: 'rows',
    limit,
    log: SILENT,
  });
  for (let model = 0; model < times; model++) {
    await budget.charge({ task: String(model).repeat(64), round: 1, before: { counted: 0, steps: 0 } }, COST, 0);
  }
}

test('with no epsilon to stop at, a party does not pay for one round without end', async () => {
  await trainRoundOne(5);
  await expect(trainRoundOne(6)).rejects.toThrow('paid for this round 5 times');
  await trainRoundOne(6, { epsilon: 100, delta: 1e-5 });
});
