import { expect, test } from 'vitest';
import { jobForParty, parseJob } from './job.js';

const JOB = {
  rounds: 2,
  nn_define: [{ layer: 'ReLU' }],
  loss: { loss_fn: 'MSELoss' },
  optimizer: { optimizer: 'SGD', lr: 1 },
};

test('defaults are filled in, and a parsed job parses to itself', () => {
  const job = parseJob(JOB);
  expect(job).toMatchObject({ seed: 100, task: 'auto', trainer: { name: 'fedavg' }, dataset: { name: 'table' } });
  expect(parseJob(job)).toEqual(job);
});

test.each([
  [{ round: 3 }, 'The nearest known key is "rounds"'],
  [{ parties: ['a', 'A'] }, '"A" is listed twice'],
  [{ parties: ['../a'] }, "parties[0]: a party's name"],
  [{ party_settings: { 'a b': {} } }, "party_settings.a b: a party's name"],
  [{ nn_define: ['Linear'] }, 'nn_define[0]: must be a section'],
  [{ loss: 'MSELoss' }, 'loss: must be a section'],
])('refuses %j', (change, message) => {
  expect(() => parseJob({ ...JOB, ...change })).toThrow(message);
});

test("a party's optimizer replaces the job's, and its trainer keys override the job's", () => {
  const own = { optimizer: { optimizer: 'Adam' }, trainer: { batch_size: 4 } };
  const job = parseJob({ ...JOB, trainer: { batch_size: 8, shuffle: false }, party_settings: { small: own } });
  const { optimizer, trainer } = jobForParty(job, 'small');
  expect([optimizer, trainer]).toEqual([{ optimizer: 'Adam' }, { name: 'fedavg', batch_size: 4, shuffle: false }]);
  expect(jobForParty(job, 'constructor')).toEqual(job);
});
