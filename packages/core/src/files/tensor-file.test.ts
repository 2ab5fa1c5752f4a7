import fc from 'fast-check';
import { expect, test } from 'vitest';
import { inPieces } from './tensor-file.js';

test('pieces hold the same bytes, and none is empty or too large', () => {
  const property = fc.property(fc.array(fc.uint8Array()), fc.integer({ min: 1, max: 12 }), (parts, size) => {
    const pieces = [...inPieces(parts, size)];
    expect(Buffer.concat(pieces)).toEqual(Buffer.concat(parts));
    expect(pieces.filter(({ length }) => length === 0 || length > size)).toEqual([]);
  });
  fc.assert(property, { seed: 1 });
});
