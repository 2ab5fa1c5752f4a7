import { expect, test } from 'vitest';
import { z } from 'zod';
import { fileWith } from '../testing/samples.js';
import { JsonFormat } from './json-file.js';

const format = new JsonFormat(2, z.strictObject({ round: z.int() }));

test('reads what it wrote, an older version, and nothing from no file', async () => {
  const path = fileWith('\uFEFF{"format_version": 1, "round": 1}');
  expect(await format.read(path)).toEqual({ round: 1 });
  await format.write(path, { round: 3 });
  expect(await format.read(path)).toEqual({ round: 3 });
  expect(await format.read(`${path}x`)).toBeUndefined();
});

test.each([
  ['{"format_version": 3}', /format version 3.*Upgrade/],
  ['{"round": 1}', /damaged.*no format_version/],
  ['{"format_version": 2, "round": "x"}', /damaged.*round: must be/],
  ['{"format_ver', /damaged/],
])('refuses %s', async (text, message) => {
  await expect(format.read(fileWith(text))).rejects.toThrow(message);
});
