import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openModel } from 'entente/core';
import { historyOf, manifestOf, weightsOf } from './support/federation.js';
import { hospitals, PATIENT_JOB } from './support/patients.js';

const NOISY = { rows: 60, cases: 25, shift: 1.5, noise: 30 };
const OVERFITTING = { rounds: 10, optimizer: { optimizer: 'Adam', lr: 0.08 }, trainer: { batch_size: 16 } };
const SHARE = { validation: { share: 0.3 } };

const roundOf = async (path, choice) => (await openModel(path, choice)).checkpoint.round;

function lowestLoss(out) {
  const losses = historyOf(out).map(({ validation }) => validation.loss);
  return losses.indexOf(Math.min(...losses)) + 1;
}

test('a run that overfits stands for its best round: at the server, at the parties, and as a start', async () => {
  const site = hospitals({ a: NOISY, b: NOISY });
  const { chosen, last } = await site.run({ ...OVERFITTING, ...SHARE });
  const best = lowestLoss(site.out);
  expect(best).toBeLessThan(8);
  expect([chosen.round, last.round]).toEqual([best, 10]);
  expect(manifestOf(site.out)).toMatchObject({ default_model: 'best', models: { best: { round: best } } });
  for (const model of [site.out, site.stateOf('a')])
    expect([await roundOf(model), await roundOf(model, { last: true })]).toEqual([best, 10]);

  const out = join(site.folder, 'evaluation');
  const given = await site.run({ ...SHARE, rounds: 0, initial_weights: site.out }, { out });
  expect(await weightsOf(out)).toEqual(await weightsOf(site.out, { best: true }));
  expect(given.chosen.validation).toEqual(chosen.validation);
});

test('a run that began from the last round of a folder, as under 0.1.0, resumes', async () => {
  const site = hospitals({ a: NOISY, b: NOISY });
  await site.run({ ...OVERFITTING, ...SHARE });
  const out = join(site.folder, 'next');
  await site.run({ rounds: 1, initial_weights: (await openModel(site.out, { last: true })).path }, { out });
  expect((await site.run({ rounds: 2, initial_weights: site.out }, { out })).last.round).toBe(2);
});

test('without validation a run stands for its last round, even if its training loss has risen', async () => {
  const site = hospitals({ a: NOISY, b: NOISY });
  const { checkpoint } = await site.run({ rounds: 3, lr_schedule: { name: 'step', step_size: 1, gamma: 30 } });
  expect(checkpoint.bestRound).toBeLessThan(3);
  expect([await roundOf(site.out), await roundOf(site.stateOf('b'))]).toEqual([3, 3]);
  expect(manifestOf(site.out).default_model).toBe('last_1');
});

test("a search ranks each configuration by its best round, and stands for the winner's", async () => {
  const site = hospitals({ a: NOISY, b: NOISY });
  const search = { mode: 'federated', space: { 'optimizer.lr': [0.001, 0.08] } };
  const { leaderboard } = await site.run({ ...OVERFITTING, ...SHARE, search });
  const [slow, fast] = ['0', '1'].map((number) => join(site.out, 'configs', number));
  const lossOf = (out, round) => historyOf(out)[round - 1].validation.loss;
  expect(lossOf(fast, 10)).toBeGreaterThan(lossOf(slow, 10));
  const best = lowestLoss(fast);
  expect(leaderboard.configurations[0]).toMatchObject({
    configuration: 1,
    best_round: best,
    score: lossOf(fast, best),
  });
  expect([await roundOf(site.out), await roundOf(site.stateOf('a'))]).toEqual([best, best]);
});

const SMALL = { rows: 24, cases: 12 };
const PRIVACY = { privacy: { epsilon: 8, public_scaling: true }, trainer: { batch_size: 16 } };

test.each([
  ['no party has ten validation rows', { a: SMALL, b: SMALL }, {}, /nobody has the 10 validation rows.*Raise/],
  ['only one has', { a: { rows: 200, cases: 90 }, b: SMALL }, {}, /only a has the 10 validation rows/],
  ['privacy sends no tally', { a: NOISY, b: NOISY }, PRIVACY, /under privacy.*--validate/],
])('where %s, a job that stops early trains to its end and says why, once', async (_, tables, changes, cause) => {
  const site = hospitals(tables);
  const { last, warnings } = await site.run({
    rounds: 3,
    dataset: { ...PATIENT_JOB.dataset, positive: 'cancer' },
    validation: { share: 0.2 },
    callbacks: [{ name: 'early_stopping', patience: 1 }],
    best_by: 'auc',
    threshold: 0.5,
    ...changes,
  });
  expect([last.round, await roundOf(site.out), await roundOf(site.stateOf('a'))]).toEqual([3, 3, 3]);
  expect(warnings).toEqual([expect.stringMatching(/No round can be validated.*delivers its last round/)]);
  expect(warnings[0]).toMatch(cause);
});

test('the round that lacks the party with the hardest rows is not the best for that', async () => {
  const easy = { rows: 100, cases: 45, shift: 6 };
  const site = hospitals({ a: easy, b: easy, c: { ...easy, shift: 0 } });
  const job = { ...SHARE, min_parties: 2, secure_aggregation: false, round_timeout: 1 };
  await site.run({ ...job, rounds: 3 });
  const server = await site.serve({ ...job, rounds: 4 });
  await Promise.all([server.finished, site.join('a').finished, site.join('b').finished]);
  const history = historyOf(site.out);
  expect(lowestLoss(site.out)).toBe(4);
  expect(history[3].linked).toMatchObject({ parties: ['a', 'b'], validation: { loss: history[2].validation.loss } });
  expect(await roundOf(site.out)).toBeLessThan(4);
});
