import { expect, test } from 'vitest';
import { ModelHasher, tensorsDigest } from './digest.js';
import { floatTensor } from './tensor.js';

const modelOf = (tensors) => new Map(Object.entries(tensors));

test('a hasher gives the digest of all the weights, whichever are frozen or replaced', () => {
  const hasher = new ModelHasher();
  const [a, b, c] = [floatTensor([1, 2]), floatTensor([3]), floatTensor([4, 5])];
  for (const frozen of ['', 'a', 'ab', 'abc', 'ac', 'b']) {
    for (const weights of [
      { a, b, c },
      { a, b, c: a },
      { a: c, b, c },
      { a, b },
    ].map(modelOf))
      expect(hasher.digest(weights, new Set(frozen))).toBe(tensorsDigest(weights));
  }
});

test('it reads the values of a frozen base only once', () => {
  const hasher = new ModelHasher();
  let reads = 0;
  const { data, ...spec } = floatTensor([1, 2]);
  const base = Object.defineProperty(spec, 'data', { get: () => (reads++, data) });
  for (const round of [1, 2, 3]) hasher.digest(modelOf({ base, head: floatTensor([round]) }), new Set(['base']));
  expect(reads).toBe(1);
});
