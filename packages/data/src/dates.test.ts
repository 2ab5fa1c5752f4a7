import { expect, test } from 'vitest';
import { daysOf, isDate, orderOfFormat, orderShownBy, writtenDate } from './dates.js';

const iso = (text, order = 'day first') => new Date(Math.round(daysOf(writtenDate(text), order) * 86_400_000)).toJSON();

test.each([
  ...['2024-03-01', '2024/3/1', '2024.03.01', '2024. 3. 1.', '2024年3月1日', '20240301', '2024-03', '03/2024'],
  ...['01/03/2024', '1.3.2024', '1-3-2024', '1 Mar 2024', '01-MAR-2024', '01MAR2024', '2024-Mar-01', 'March 2024'],
  ...['March 1, 2024', '1st of March 2024', 'Friday, March 1st, 2024', '1. März 2024', '1 de marzo de 2024'],
  ...['1er mars 2024', '1 марта 2024 г.', '2024-03-01T00:00:00.000Z', '1/3/2024 12:00:00 AM'],
])('%s is the first of March', (text) => {
  expect(iso(text)).toBe('2024-03-01T00:00:00.000Z');
});

test.each([
  ...['2024-03-01 14:30', '2024-03-01T14:30:00Z', '2024-03-01 14:30:00.000000000', '2024-03-01 14:30:00 UTC'],
  ...['2024-03-01T15:30:00+01:00', '2024-03-01 11:00:00-0330', '2024-03-02 00:30:00+10', '20240301T143000'],
  ...['1/3/2024 2:30 PM', '01.03.2024, 14:30', '01MAR2024:14:30:00', 'Fri, 01 Mar 2024 14:30:00 GMT'],
  ...['Fri Mar  1 14:30:00 2024', 'Fri Mar 01 2024 15:30:00 GMT+0100 (Central European Time)'],
])('%s is half past two', (text) => {
  expect(iso(text)).toBe('2024-03-01T14:30:00.000Z');
});

test('a short year and a named zone are dates, though they give no day', () => {
  for (const text of ['3/1/24', '01.03.24', '01-Mar-24', 'Mar-24']) expect(writtenDate(text).short, text).toBe(true);
  expect(writtenDate('2024-03-01 14:30 CST').time).toBeNaN();
});

test('codes, ranges and words are no dates', () => {
  const others = ['1.2.10', '10-19', '2024', '250.13', 'May', 'Mar10', '12:30', '123-45-6789', '10.0.0.12', '1/2'];
  const impossible = ['2024-13-01', '2023-02-29', '31/31/2024', '2024-03-01 25:00', '12345678', 'Ward 12', '12 mm'];
  expect([...others, ...impossible].filter(isDate)).toEqual([]);
});

test('the order of day and month is shown by a date or given by a format', () => {
  const shown = ['13/01/2024', '01/13/2024', '03/04/2024', '2024-01-13'].map((text) => orderShownBy(writtenDate(text)));
  expect(shown).toEqual(['day first', 'month first', undefined, undefined]);
  expect(iso('03/04/2024', 'month first')).toMatch(/^2024-03-04/);
  expect(['DD/MM/YYYY', '%d.%m.%Y %H:%M', 'dmy'].map(orderOfFormat)).toEqual(Array(3).fill('day first'));
  expect(['M/D/YYYY', 'YYYY-DD-MM', 'iso'].map(orderOfFormat)).toEqual(['month first', undefined, undefined]);
});
