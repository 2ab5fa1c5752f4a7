import fc from 'fast-check';
import { copyFileSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { floatTensor, tensorsDigest } from '#core';
import { damaged } from '../../../core/src/testing/damage.js';
import { fileWith } from '../../../core/src/testing/samples.js';
import { TensorStore } from './tensor-store.js';

const tensorsWith = (...values) => new Map([['w', floatTensor(values)]]);
const emptyStore = () => new TensorStore(join(dirname(fileWith('')), 'store'));

test('gives back what was put, by its digest, from a private file', async () => {
  const [store, tensors] = [emptyStore(), tensorsWith(1, 2, 3)];
  expect(await store.digests()).toEqual([]);
  expect(await store.get(tensorsDigest(tensors))).toBeUndefined();
  const digest = await store.put(tensors);
  writeFileSync(join(store.folder, 'notes.tensors'), '');
  expect(digest).toBe(tensorsDigest(tensors));
  expect(await store.digests()).toEqual([digest]);
  expect(await store.get(digest)).toEqual(tensors);
  if (process.platform !== 'win32') expect(statSync(store.pathOf(digest)).mode & 0o077).toBe(0);
});

test('damaged tensors count as absent until they are put again', async () => {
  const [store, tensors] = [emptyStore(), tensorsWith(1, 2, 3)];
  const digest = await store.put(tensors);
  const bytes = readFileSync(store.pathOf(digest));
  const property = fc.asyncProperty(damaged(bytes), async (changed) => {
    fc.pre(!changed.equals(bytes));
    writeFileSync(store.pathOf(digest), changed);
    expect(await store.get(digest)).toBeUndefined();
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
  await store.put(tensors);
  expect(await store.get(digest)).toEqual(tensors);
});

test("a sound file under another's name is not taken for it", async () => {
  const store = emptyStore();
  const [one, other] = [await store.put(tensorsWith(1)), await store.put(tensorsWith(2))];
  copyFileSync(store.pathOf(one), store.pathOf(other));
  expect(await store.get(other)).toBeUndefined();
});

test('what is no digest names no file', async () => {
  await expect(emptyStore().get('../party')).rejects.toThrow(/is not a digest/);
});
