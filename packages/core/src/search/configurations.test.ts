import { describe, expect, test } from 'vitest';
import { jobDigest } from '../job/identity.js';
import { parseJob } from '../job/job.js';
import { configurationKeys, expandSearch } from './configurations.js';

const JOB = {
  parties: ['a', 'b'],
  rounds: 9,
  nn_define: [
    { layer: 'Linear', out_features: 4 },
    { layer: 'Linear', out_features: 2 },
  ],
  loss: { loss_fn: 'CrossEntropyLoss' },
  optimizer: { optimizer: 'SGD', lr: 0.1, momentum: 0.9 },
  secure_aggregation: false,
};
const RATES = { 'optimizer.lr': [0.1, 0.2] };
const RANGE = { 'optimizer.lr': { log_uniform: [1e-4, 1] } };

function expand(search, changes = {}) {
  const job = parseJob({ ...JOB, ...changes, search });
  return expandSearch(job, job.search);
}
const settingsOf = (search, changes) => expand(search, changes).configurations.map(({ settings }) => settings);

test('a grid is numbered with its last key fastest, so the order of the keys is part of the job', () => {
  const space = { 'trainer.batch_size': [8, 16], 'optimizer.lr': [1, 2, 3] };
  const jobs = expand({ space }).configurations.map(({ job }) => `${job.trainer.batch_size}:${job.optimizer.lr}`);
  expect(jobs).toEqual(['8:1', '8:2', '8:3', '16:1', '16:2', '16:3']);
  const digest = (entries) => jobDigest(parseJob({ ...JOB, search: { space: Object.fromEntries(entries) } }));
  expect(digest(Object.entries(space))).not.toBe(digest(Object.entries(space).reverse()));
});

test('a path reaches into layers and whole sections, and null restores a default', () => {
  const net = [{ layer: 'Linear', out_features: 2 }];
  const configurations = [
    { 'optimizer.lr': 0.5, optimizer: { optimizer: 'Adam' }, 'nn_define.0.out_features': 7 },
    { 'optimizer.momentum': null, nn_define: { name: 'small', layers: net, initial_weights: 'w' } },
    { nn_define: net },
  ];
  const [first, second, third] = expand({ method: 'list', configurations }).configurations;
  expect(first.job).toMatchObject({ nn_define: [{ out_features: 7 }, { out_features: 2 }], search: undefined });
  expect(first.job.optimizer).toEqual({ optimizer: 'Adam', lr: 0.5 });
  expect(second.job.optimizer).toEqual({ optimizer: 'SGD', lr: 0.1 });
  expect(second.job).toMatchObject({ nn_define: net, initial_weights: 'w' });
  expect([second, third].map(({ settings }) => settings.nn_define)).toEqual(['small', 'net 1']);
});

describe('a random search', () => {
  test('follows its seed, and more samples leave the first as they were', () => {
    const draw = (samples, seed) => settingsOf({ method: 'random', space: RANGE, samples }, { seed });
    expect(draw(8, 1).slice(0, 3)).toEqual(draw(3, 1));
    expect(draw(3, 2)).not.toEqual(draw(3, 1));
  });

  test('spreads over its ranges', () => {
    const space = {
      ...RANGE,
      'optimizer.momentum': { uniform: [0, 1] },
      'trainer.batch_size': { uniform: [1, 4], integer: true },
    };
    const drawn = settingsOf({ method: 'random', space, samples: 1000 });
    const share = (path, holds) => drawn.filter((settings) => holds(settings[path])).length / 1000;
    expect(share('optimizer.lr', (lr) => lr < 0.01)).toBeCloseTo(0.5, 1);
    expect(share('optimizer.momentum', (momentum) => momentum < 0.25)).toBeCloseTo(0.25, 1);
    for (const size of [1, 2, 3, 4]) expect(share('trainer.batch_size', (own) => own === size)).toBeCloseTo(0.25, 1);
  });

  test('never draws one twice', () => {
    expect(settingsOf({ method: 'random', space: RATES, samples: 5 })).toHaveLength(2);
  });
});

describe('Hyperband', () => {
  const table = (search, rounds) =>
    expand({ method: 'hyperband', ...search }, { rounds }).brackets.map(({ count, rungs }) =>
      [count, ...rungs.map(({ round, keep }) => `${keep}@${round}`)].join(' '),
    );

  test("has the brackets of the paper's Algorithm 1", () => {
    expect(table({ space: RANGE }, 81)).toEqual([
      '81 27@1 9@3 3@9 1@27',
      '34 11@3 3@9 1@27',
      '15 5@9 1@27',
      '8 2@27',
      '5',
    ]);
  });

  test('deals a small space to the most eager bracket', () => {
    expect(table({ space: { 'optimizer.lr': [1, 2, 3, 4, 5, 6, 7, 8] } }, 9)).toEqual(['8 3@1 1@3']);
    expect(table({ space: RANGE, eta: 2, min_rounds: 2, brackets: 1 }, 10)).toEqual(['4 2@3 1@5']);
  });
});

test('a configuration keeps its key under another number and with more rounds, and duplicates have their own', () => {
  const keys = (rates, changes) =>
    configurationKeys(expand({ space: { 'optimizer.lr': rates } }, changes).configurations);
  expect(keys([3, 1], { rounds: 20, keep_last: 2 })[1]).toBe(keys([1, 2])[0]);
  expect(new Set(keys([1, 1])).size).toBe(2);
});

test.each([
  [{}, {}, /search.space: is missing/],
  [{ space: {} }, {}, /is empty/],
  [{ space: { 'optimizer.lr': 0.1 } }, {}, /must be a list of choices, or a range/],
  [{ space: { optimizer: { lr: [1, 2] } } }, {}, /write a dotted path, such as "optimizer.lr"/],
  [{ space: { nn_define: [{ layer: 'ReLU' }] } }, {}, /a whole net, not one layer/],
  [{ space: RANGE }, {}, /a grid takes lists only/],
  [{ space: RATES, samples: 2 }, {}, /the method grid does not take it/],
  [{ method: 'random', space: RANGE }, {}, /search.samples: is missing/],
  [{ method: 'random', samples: 1, space: { 'optimizer.lr': { log_uniform: [0, 1] } } }, {}, /must start above 0/],
  [{ method: 'random', samples: 1, space: { 'optimizer.lr': { uniform: [2, 1] } } }, {}, /low below high/],
  [
    { method: 'random', samples: 1, space: { 'optimizer.lr': { loguniform: [1, 2] } } },
    {},
    /nearest known key is "log_uniform"/,
  ],
  [{ space: { 'dataset.scale': ['none'] } }, {}, /"dataset.scale" cannot be varied/],
  [{ space: { 'trainer.__proto__.x': [1] } }, {}, /cannot be varied/],
  [{ space: { 'nn_define.5.bias': [false] } }, {}, /leads nowhere/],
  [
    { space: Object.fromEntries([...'abcdefghijklmn'].map((key) => [`trainer.${key}`, [1, 2]])) },
    {},
    /16,384 configurations/,
  ],
  [{ method: 'hyperband', space: RATES }, { rounds: 2 }, /can stop nothing early/],
  [{ method: 'hyperband', space: RANGE, samples: 18 }, {}, /brackets hold 17/],
])('%j is refused with %j', (search, changes, message) => {
  expect(() => expand(search, changes)).toThrow(message);
});
