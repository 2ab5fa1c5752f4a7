import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TrainedModel } from 'entente/trainers';
import { federation, ISLANDS, penguins, weightsOf } from './support/federation.js';
import { probe, PROBE } from './support/trainers.js';

const JOB = {
  nn_define: [
    { layer: 'Linear', out_features: 8 },
    { layer: 'BatchNorm1d', personal: true },
    { layer: 'Linear', out_features: 3 },
  ],
  trainer: { batch_size: 16, shuffle: false },
};
const part = (weights, layer) => [...weights].filter(([name]) => name.startsWith(`${layer}.`));

test('a personal layer goes on from round to round at its party, and never reaches the server', async () => {
  const [given, returned] = [{}, {}];
  const plugins = [
    probe(async (train, { round, weights }, party) => {
      const result = await train();
      [given[party + round], returned[party + round]] = [weights, result.weights];
      return result;
    }),
  ];
  const site = federation();
  const { weights } = await site.run({ ...JOB, ...PROBE, rounds: 2 }, { plugins });
  expect(part(weights, 1)).toEqual(part(given.dream1, 1));
  for (const name of ISLANDS) {
    expect(part(given[`${name}2`], 1)).toEqual(part(returned[`${name}1`], 1));
    expect(part(given[`${name}2`], 0)).toEqual(part(given.dream2, 0));
    const own = await weightsOf(site.stateOf(name));
    expect([part(own, 0), part(own, 1)]).toEqual([part(weights, 0), part(returned[`${name}2`], 1)]);
  }
  expect(part(returned.dream2, 1)).not.toEqual(part(returned.biscoe2, 1));
});

test('resuming and a warm start both keep it', async () => {
  const [whole, resumed, warm] = [federation(), federation(), federation()];
  await Promise.all([whole.run(JOB), resumed.run({ ...JOB, rounds: 2 }), warm.run({ ...JOB, rounds: 2 })]);
  await Promise.all([
    resumed.run(JOB),
    warm.run({ ...JOB, rounds: 2, initial_weights: warm.out }, { out: join(warm.folder, 'second') }),
  ]);
  for (const site of [resumed, warm])
    expect(await weightsOf(site.stateOf('dream'))).toEqual(await weightsOf(whole.stateOf('dream')));
});

test('each party validates its own model, and the server cannot', async () => {
  const site = federation();
  const { last } = await site.run({ ...JOB, party_measures: true }, {}, () => ({ validate: penguins('test') }));
  const model = await TrainedModel.load(site.stateOf('dream'));
  expect(last.by_party.dream.validation.loss).toBeCloseTo((await model.evaluate(penguins('test'))).loss, 9);
  await model.close();
  await expect(TrainedModel.load(site.out)).rejects.toThrow(/lacks the personal layers/);
  await expect(federation().run(JOB, { validate: penguins('test') })).rejects.toThrow(/never has the personal layers/);
});

test('a warm start with a new head keeps the other personal layers, and no state that the old head shaped', async () => {
  const site = federation();
  const [body, norm, head] = JOB.nn_define;
  const layers = (width, more) => [
    { ...body, frozen: true },
    norm,
    { layer: 'Linear', out_features: width, personal: true, ...more },
    { ...head, ...more },
  ];
  const requests = {};
  const plugins = [probe((train, request, party) => ((requests[party] = request), train()))];
  const job = { ...PROBE, rounds: 1, optimizer: { optimizer: 'Adam' }, strategy: { name: 'fedadam' } };
  const first = await site.run({ ...job, nn_define: layers(4) }, { plugins });
  const own = await weightsOf(site.stateOf('dream'));
  const second = { ...job, nn_define: layers(5, { reinitialize: true }), initial_weights: site.out };
  const { weights } = await site.run(second, { plugins, out: join(site.folder, 'second') });
  expect(part(weights, 0)).toEqual(part(first.weights, 0));
  expect(part(requests.dream.weights, 1)).toEqual(part(own, 1));
  expect([requests.dream.weights.get('2.weight').shape, requests.dream.optimizerState.size]).toEqual([[5, 8], 0]);
});
