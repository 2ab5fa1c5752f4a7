import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { floatTensor, tensorsDigest } from '#core';
import { ConstantStore } from './constant-store.js';

const SETS = [1, 2, 3].map((value) => new Map([['w', floatTensor([value])]]));
const DIGESTS = SETS.map((set) => tensorsDigest(set));

function scratch(): string {
  const folder = mkdtempSync(join(tmpdir(), 'entente-constants-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

test('a party keeps no more sets than its job can need, in memory and on the disk', async () => {
  const state = scratch();
  const store = await ConstantStore.open(state, join(state, 'run'), 2);
  SETS.forEach((set, i) => store.add(DIGESTS[i]!, set));
  await store.stored;
  expect(store.digests).toEqual(DIGESTS.slice(1));
  expect(readdirSync(join(state, 'constants'))).toHaveLength(2);
  expect((await ConstantStore.open(state, join(state, 'run'), 2)).digests).toEqual(DIGESTS.slice(1));
});

test('a job that needs none is refused any', async () => {
  const state = scratch();
  const store = await ConstantStore.open(state, join(state, 'run'), 0);
  expect(() => store.add(DIGESTS[0]!, SETS[0]!)).toThrow(/constant tensors to be kept, which its job does not/);
});
