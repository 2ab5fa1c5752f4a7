import { expect, test } from 'vitest';
import { workerTargets } from './worker-flags.js';

test('workers are paired with their invites in order, and go without TLS only when that is asked for', () => {
  const worker = ['127.0.0.1:1', '127.0.0.1:2'];
  expect(workerTargets({ worker, workerInvite: ['a', 'b'], insecure: true })).toEqual([
    { invite: 'a', address: worker[0] },
    { invite: 'b', address: worker[1] },
  ]);
  expect(workerTargets({ workerInvite: ['a'] })).toEqual([{ invite: 'a' }]);
  expect(workerTargets({ worker, insecureWorkers: true })).toEqual(
    worker.map((address) => ({ address, insecure: true })),
  );
  expect(() => workerTargets({ worker })).toThrow(/0 invites for 2 workers/);
  expect(() => workerTargets({ worker, workerInvite: ['a'], insecure: true })).toThrow(/1 invite for 2 workers/);
});

test('flags about workers are refused without any', () => {
  expect(workerTargets({ insecure: true })).toEqual([]);
  expect(() => workerTargets({ workerTimeout: 5 })).toThrow(/--worker-timeout is for a party's workers/);
  expect(() => workerTargets({ insecureWorkers: true })).toThrow(/--insecure-workers is for a party's workers/);
});
