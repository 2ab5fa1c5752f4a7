import { expect, test } from 'vitest';
import { csvCell } from './prediction-csv.js';

test.each(['=1+1', '+A1', '-2+3', '@SUM(A1)', ' =1', '-', '＝1', '-1e3+A1'])('%j cannot run as a formula', (text) => {
  expect(csvCell(text)).toBe(`'${text}`);
});

test.each([
  [-1.5, '-1.5'],
  ['-1.5e-3', '-1.5e-3'],
  ['-1,5', '"-1,5"'],
  ['a=b', 'a=b'],
  ['a;=b', '"a;=b"'],
  ['\t=1', `"'\t=1"`],
  ['say "hi"\n', '"say ""hi""\n"'],
  [{ a: 1 }, '"{""a"":1}"'],
])('%j is written as %j', (value, cell) => {
  expect(csvCell(value)).toBe(cell);
});
