import { expect, test } from 'vitest';
import { checkSpellings } from './spellings.js';

const lists = (text) => text.split(' | ').map((own) => own.split(',').filter(Boolean));

/** `text` has each party's named values, which serve as a column's or as the classes. */
function check(text, { as = 'categories', declared = {} } = {}) {
  const parties = lists(text).map((values, i) => ({
    party: 'abcd'[i],
    description: {
      label: 'y',
      classes: as === 'classes' ? values : [],
      columns: [{ name: 'c', kind: 'category', categories: as === 'classes' ? [] : values }],
    },
  }));
  return () => checkSpellings(parties, declared, { recodes: true });
}

test.each([
  'F,M | Female,Male',
  'F,M | F,M | Female,Male',
  'F,M,Unknown | Female,Male,Unknown',
  'Frau,Mann,other,unknown | female,male,other,unknown',
  'F,M | F,M,X | Frau,Herr',
  'female,male | Frau,Herr | donna,uomo',
  'F | Female,Male',
  'F,M | Female,Male | F,Female,M,Male',
  '1,2,3 | 1.0,2.0,3.0',
  'high,low | high,low.',
  'never smoked,smokes | never_smoked,smokes',
  'Genève,Zürich | Genève,Zurich',
  '0,1 | no,yes',
  'no | N,Y',
  'benign,malignant | gutartig,bösartig',
])('stops at %s, and shows every spelling', (text) => {
  for (const as of ['categories', 'classes']) {
    for (const value of lists(text).flat()) expect(check(text, { as })).toThrow(value);
  }
});

test.each([
  ['the islands', 'Adelie,Gentoo | Adelie,Chinstrap | Adelie'],
  ['a site column', 'north | south | east'],
  ['values that small cells hide', 'A,O | A,AB,B,O | O | '],
  ['some wards of their own', 'ICU,surgery,cardiology,oncology | ICU,surgery,maternity,children'],
  ['classes dealt out by number', '0,1 | 2,3 | 4,5'],
  ['values that a third party shows to differ', 'cat,dog | bird,fish | cat,fish'],
  ['employers', 'Federal-gov,Local-gov,State-gov | Private,Without-pay | Self-emp-inc,Self-emp-not-inc'],
  ['stages', 'I,II | II,III'],
  ['signs and codes', 'A+,O+,250.1 | A-,O+,250.1'],
  ['another case', 'female,male | FEMALE,MALE'],
])('lets %s pass', (_, text) => {
  for (const as of ['categories', 'classes']) expect(check(text, { as })).not.toThrow();
});

test('says what to write, and a list in the job settles the column', () => {
  expect(check('F,M | Female,Male | F,M')).toThrow(
    /"F" and "M" at a and c, but "Female" and "Male" at b.*recode: \{ c: \{ Female: F, Male: M \} \}.*recode.c=Female:F,Male:M/,
  );
  expect(check('1A,2B | East,West')).toThrow('categories: { c: ["1A", "2B", East, West] }');
  expect(check('1A,2B | East,West', { declared: { categories: { C: ['1A', '2B', 'East', 'West'] } } })).not.toThrow();
});
