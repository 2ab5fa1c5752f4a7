import fc from 'fast-check';
import { expect, test } from 'vitest';
import { byCodePoint, counted, listOf, nearest, quote } from './text.js';

test('quoted text is short, on one line, and cannot steer a terminal', () => {
  expect(quote('a\nb\x1b\u202e')).toBe('"a\\nb\\u001b\\u202e"');
  expect(quote('x'.repeat(500))).toBe(`"${'x'.repeat(80)}…"`);
});

test('lists and counts read as English', () => {
  const lists = [[], ['a'], ['a', 'b', 'c'], [...'abcde']];
  expect(lists.map((items) => listOf(items, 3))).toEqual(['', 'a', 'a, b and c', 'a, b, c and 2 more']);
  expect([counted(1, 'row'), counted(1234567, 'class', 'classes')]).toEqual(['1 row', '1,234,567 classes']);
});

test('the nearest name ignores case', () => {
  expect(nearest('RELU', ['SELU', 'ReLU'])).toBe('ReLU');
  expect(nearest('x', [])).toBeUndefined();
});

test('code point order is that of UTF-8 bytes', () => {
  const text = fc.string({ unit: fc.constantFrom('a', 'Z', 'é', '\uff5e', '😀', '😁'), maxLength: 3 });
  const property = fc.property(text, text, (a, b) => {
    expect(Math.sign(byCodePoint(a, b))).toBe(Buffer.compare(Buffer.from(a), Buffer.from(b)));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
