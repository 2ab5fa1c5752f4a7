import { expect, test } from 'vitest';
import { EntenteError, fileError, isErrorCode, placed, within } from './errors.js';

const systemError = (code) => Object.assign(new Error(code), { code });

test('wrong input exits with 2, other failures with 1', () => {
  expect(['job', 'data', 'disk', 'network'].map((code) => new EntenteError(code, '').exitCode)).toEqual([2, 2, 1, 1]);
  expect(['job', 'toString'].map(isErrorCode)).toEqual([true, false]);
});

test('places pile up in front of an expected failure, and leave others alone', () => {
  const fail = () => {
    throw new EntenteError('data', 'it is empty.');
  };
  const expected = expect.objectContaining({ code: 'data', message: 'a.csv: row 3: it is empty.' });
  expect(() => within('a.csv', () => within('row 3', fail))).toThrow(expected);
  const bug = new TypeError('oops');
  expect(placed('a.csv', bug)).toBe(bug);
});

test("a file's fault is explained, and a full disk is not blamed on the input", () => {
  expect(fileError('job', 'a.yaml', systemError('EISDIR'))).toMatchObject({
    code: 'job',
    message: expect.stringMatching(/a.yaml: it is a folder/),
  });
  expect(fileError('job', 'a.yaml', systemError('ENOSPC'))).toMatchObject({ code: 'disk' });
  const other = systemError('ECONNRESET');
  expect(fileError('job', 'a.yaml', other)).toBe(other);
});
