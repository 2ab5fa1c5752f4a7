import { readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { scratch } from '../../../../test/support/scratch.js';
import { fileWith } from '../testing/samples.js';
import { makeFolder, writeAtomic } from './atomic.js';

test('the old file stays until the new one is whole', async () => {
  const path = fileWith('old');
  async function* pieces() {
    yield 'né';
    expect(readFileSync(path, 'utf8')).toBe('old');
    yield Buffer.from('w');
  }
  await writeAtomic(path, pieces(), { mode: 0o600 });
  expect(readFileSync(path, 'utf8')).toBe('néw');
  expect(statSync(path).mode & 0o777).toBe(0o600);
});

test('a write that fails leaves the old file and nothing else', async () => {
  const path = fileWith('old');
  function* pieces() {
    yield 'half';
    throw Object.assign(new Error(), { code: 'ENOSPC' });
  }
  await expect(writeAtomic(path, pieces())).rejects.toMatchObject({ code: 'disk' });
  expect([readdirSync(dirname(path)), readFileSync(path, 'utf8')]).toEqual([['file'], 'old']);
});

test('two writes at once leave one of them whole', async () => {
  const path = fileWith('old');
  const contents = [Array(50).fill('a'), Array(20).fill('b')];
  await Promise.all(contents.map((pieces) => writeAtomic(path, pieces)));
  expect(contents.map((pieces) => pieces.join(''))).toContain(readFileSync(path, 'utf8'));
});

test('folders are made with their parents, but not through a file', async () => {
  const path = join(scratch(), 'a', 'b');
  await makeFolder(path);
  await makeFolder(path);
  expect(statSync(path).isDirectory()).toBe(true);
  await expect(makeFolder(fileWith(''))).rejects.toThrow('a file of that name is in the way');
});
