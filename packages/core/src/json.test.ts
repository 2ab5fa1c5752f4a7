import fc from 'fast-check';
import { expect, test } from 'vitest';
import { canonicalJson, jsonDigest } from './json.js';

test('the order of keys does not count, and that of lists does', () => {
  expect(canonicalJson({ b: { y: 1, x: undefined, w: [2, 1] }, a: null })).toBe('{"a":null,"b":{"w":[2,1],"y":1}}');
  expect(jsonDigest({ a: 1, b: 2 })).toBe(jsonDigest({ b: 2, a: 1 }));
  expect(jsonDigest([1, 2])).not.toBe(jsonDigest([2, 1]));
});

test('canonical text holds the same value', () => {
  const property = fc.property(fc.jsonValue(), (value) => {
    expect(JSON.parse(canonicalJson(value))).toEqual(JSON.parse(JSON.stringify(value)));
  });
  fc.assert(property, { seed: 1 });
});
