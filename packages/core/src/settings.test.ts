import { expect, test } from 'vitest';
import { z } from 'zod';
import { parseSettings } from './settings.js';

const schema = z.strictObject({
  rate: z.number().positive(),
  mode: z.enum(['keep', 'reset']).default('keep'),
  size: z.union([z.int().max(9), z.array(z.strictObject({ width: z.int() }))]).optional(),
});

test('fills in defaults', () => {
  expect(parseSettings(schema, { rate: 1 }, 'trainer')).toEqual({ rate: 1, mode: 'keep' });
});

test.each([
  [{}, 'trainer.rate: is missing. Give a number.'],
  [{ rat: 1 }, 'trainer: unknown key "rat". The nearest known key is "rate".'],
  [{ rate: '0,1' }, 'trainer.rate: must be a number, not "0,1".'],
  [{ rate: 0 }, 'trainer.rate: must be above 0, not 0.'],
  [{ rate: 1, mode: 'Keep' }, 'trainer.mode: must be "keep" or "reset", not "Keep".'],
  [{ rate: 1, size: 10 }, 'trainer.size: must be at most 9, not 10.'],
  [{ rate: 1, size: true }, 'trainer.size: must be a number or a list, not true.'],
  [{ rate: 1, size: [{ width: 1 }, { width: 1.5 }] }, 'trainer.size[1].width: must be a whole number, not 1.5.'],
  [[], 'trainer: must be a section of keys and values, not this list.'],
])('explains %j', (value, message) => {
  expect(() => parseSettings(schema, value, 'trainer')).toThrow(message);
});
