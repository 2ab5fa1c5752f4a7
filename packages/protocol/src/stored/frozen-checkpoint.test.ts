import fc from 'fast-check';
import {
  copyFileSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { bytesOf, floatTensor, specsOf, tensorsDigest } from '#core';
import { damaged } from '../../../core/src/testing/damage.js';
import { fileWith, sampleCheckpoint } from '../../../core/src/testing/samples.js';
import { moveCheckpoint, removeUnusedFrozen } from './checkpoint-folder.js';
import { FrozenWeightsLost, readCheckpoint, streamWeights, writeCheckpoint } from './checkpoint.js';
import { isDamage } from './damage.js';
import { FrozenStore } from './frozen-store.js';

const ramp = (length, step = 1) => floatTensor(Array.from({ length }, (_, i) => i * step));
const [BODY, MIDDLE, EMPTY] = [ramp(300_000), ramp(5), ramp(0)];
const names = new Set(['body', 'empty', 'middle']);
const modelAfter = (round, body = BODY) =>
  sampleCheckpoint({
    round,
    weights: new Map(
      Object.entries({ body, neck: ramp(3, round), empty: EMPTY, middle: MIDDLE, head: ramp(2, -round) }),
    ),
  });

function newFolder(others) {
  const folder = join(dirname(fileWith('')), 'checkpoints');
  mkdirSync(folder);
  const store = new FrozenStore(folder, others);
  const pathOf = (round) => join(folder, `${round}.entente`);
  const save = (checkpoint, attest) =>
    writeCheckpoint(pathOf(checkpoint.round), checkpoint, { frozen: { names, store }, attest });
  const shared = async () => (await store.files.digests()).map((digest) => store.files.pathOf(digest));
  return { folder, store, pathOf, save, shared };
}

/** Comparing 300,000 numbers one by one takes seconds. */
const brief = ({ weights, ...rest }) => ({ ...rest, weights: tensorsDigest(weights) });

async function streamed(path) {
  const [specs, pieces] = [[], []];
  for await (const part of streamWeights(path)) {
    if (part instanceof Uint8Array) pieces.push(Buffer.from(part));
    else specs.push(part);
  }
  return { specs, bytes: Buffer.concat(pieces) };
}

test('rounds share one file of frozen weights, and each is read, streamed and attested whole', async () => {
  const { pathOf, save, shared } = newFolder();
  const attest = vi.fn();
  await save(modelAfter(1), attest);
  const [file] = await shared();
  const written = statSync(file, { bigint: true });
  await save(modelAfter(2), attest);
  expect(await shared()).toEqual([file]);
  expect(statSync(file, { bigint: true }).mtimeNs).toBe(written.mtimeNs);
  expect(attest.mock.calls).toEqual([1, 2].map((round) => [tensorsDigest(modelAfter(round).weights)]));
  for (const round of [1, 2]) {
    const { weights } = modelAfter(round);
    expect(statSync(pathOf(round)).size).toBeLessThan(2000);
    expect(brief(await readCheckpoint(pathOf(round)))).toEqual(brief(modelAfter(round)));
    const { specs, bytes } = await streamed(pathOf(round));
    expect(specs).toEqual(specsOf(weights));
    expect(bytes.equals(Buffer.concat([...weights.values()].map(bytesOf)))).toBe(true);
  }
});

test('only a checkpoint with frozen weights has the second format', async () => {
  const { pathOf, save, shared } = newFolder();
  await save(sampleCheckpoint({ round: 1 }));
  await writeCheckpoint(pathOf('plain'), sampleCheckpoint({ round: 1 }));
  expect(readFileSync(pathOf(1))).toEqual(readFileSync(pathOf('plain')));
  expect(await shared()).toEqual([]);
  await save(modelAfter(2));
  expect([1, 2].map((round) => readFileSync(pathOf(round)).readUInt32LE(8))).toEqual([1, 2]);
});

test.each([
  ['missing', (file) => rmSync(file)],
  ['damaged', (file) => writeFileSync(file, readFileSync(file).fill(1, 5000, 5001))],
])(
  'a %s file is named, is not taken for damage to the checkpoint, and comes back with the next round',
  async (fault, harm) => {
    const { pathOf, save, shared } = newFolder();
    await save(modelAfter(1));
    const [file] = await shared();
    harm(file);
    for (const read of [readCheckpoint, streamed]) {
      const error = await read(pathOf(1)).catch((thrown) => thrown);
      expect(error).toBeInstanceOf(FrozenWeightsLost);
      expect(error.message).toContain(`${file}, which is ${fault}. Copy`);
      expect(isDamage(error)).toBe(false);
    }
    await save(modelAfter(2));
    expect(brief(await readCheckpoint(pathOf(1)))).toEqual(brief(modelAfter(1)));
  },
);

test('any damage to the checkpoint itself is called damage, and fails a stream', async () => {
  const { pathOf, save } = newFolder();
  await save(modelAfter(1, ramp(4)));
  const bytes = readFileSync(pathOf(1));
  const property = fc.asyncProperty(damaged(bytes), async (changed) => {
    fc.pre(!changed.equals(bytes));
    writeFileSync(pathOf(1), changed);
    await expect(readCheckpoint(pathOf(1))).rejects.toSatisfy(isDamage);
    await expect(streamed(pathOf(1))).rejects.toThrow(pathOf(1));
  });
  await fc.assert(property, { seed: 4, numRuns: 150 });
});

test('a checkpoint that is moved or linked to still opens, and a lone copy says what it lacks', async () => {
  const [{ folder, pathOf, save }, other] = [newFolder(), newFolder()];
  await save(modelAfter(1));
  copyFileSync(pathOf(1), other.pathOf('copy'));
  await expect(readCheckpoint(other.pathOf('copy'))).rejects.toThrow(/\.tensors, which is missing.*entente export/);
  symlinkSync(pathOf(1), other.pathOf('link'));
  expect(brief(await readCheckpoint(other.pathOf('link')))).toEqual(brief(modelAfter(1)));
  await moveCheckpoint(pathOf(1), other.pathOf(1));
  rmSync(folder, { recursive: true });
  expect(brief(await readCheckpoint(other.pathOf(1)))).toEqual(brief(modelAfter(1)));
});

test('folders share the room for the same weights, but never a damaged file', async () => {
  const first = newFolder();
  const [second, third] = [newFolder([first.folder]), newFolder([first.folder])];
  for (const { save } of [first, second]) await save(modelAfter(1));
  const [file] = await first.shared();
  expect(statSync(file).nlink).toBe(2);
  writeFileSync(file, 'damaged');
  await third.save(modelAfter(1));
  expect(brief(await readCheckpoint(third.pathOf(1)))).toEqual(brief(modelAfter(1)));
});

test('frozen weights are deleted only if every file beside them is known not to need them', async () => {
  const { folder, store, pathOf, save, shared } = newFolder();
  await save(modelAfter(1));
  const kept = readdirSync(folder);
  const refuse = () => {
    throw new Error('Cut short.');
  };
  await expect(save(modelAfter(2, ramp(7)), refuse)).rejects.toThrow('Cut short.');
  writeFileSync(`${pathOf(2)}.damaged`, 'unreadable');
  await removeUnusedFrozen(store.files);
  expect(await shared()).toHaveLength(2);
  rmSync(`${pathOf(2)}.damaged`);
  await removeUnusedFrozen(store.files);
  expect(readdirSync(folder)).toEqual(kept);
});
