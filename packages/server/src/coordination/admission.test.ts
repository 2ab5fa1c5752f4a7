import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Agreement } from '#data';
import { createRegistry } from '#trainers';
import { Admission } from './admission.js';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

function clients(roster, dataset = {}) {
  const options = { dataset: { name: 'table', ...dataset }, task: 'auto', labels: 'classes' };
  const agreement = new Agreement({ ...options, registry: createRegistry() });
  const refused = new Map();
  const admission = new Admission(agreement, roster, {
    admit: () => undefined,
    refuse(party, reason) {
      refused.set(party, reason);
      admission.withdraw(party);
    },
  });
  const apply = (party, names, classes = ['no', 'yes']) => {
    const columns = names.map((name) => ({ name, kind: 'number', categories: [] }));
    admission.apply({ party, description: { columns, rowShape: [], label: 'y', classes, labelShape: [] } });
  };
  return {
    agreement,
    admission,
    apply,
    refused,
    admitted: () => roster.filter((name) => admission.descriptionOf(name)),
  };
}

test('the odd one out is refused with the difference, even if it came first and is first by name', () => {
  const { apply, refused, admitted } = clients(['a', 'b', 'c']);
  apply('a', ['age', 'wieght']);
  apply('b', ['age', 'weight']);
  expect(refused.size).toBe(0);
  apply('c', ['Weight', 'age']);
  expect(admitted()).toEqual(['b', 'c']);
  expect(refused.get('a')).toMatch(/weight.*wieght/is);
  apply('a', ['age', 'weight']);
  expect(admitted()).toEqual(['a', 'b', 'c']);
});

test('between two, the first by name is right, once a third has had time to come', () => {
  const { apply, refused, admitted } = clients(['a', 'b', 'c']);
  apply('c', ['age']);
  apply('a', ['age', 'weight']);
  expect(refused.size).toBe(0);
  vi.runAllTimers();
  expect([admitted(), [...refused.keys()]]).toEqual([['a'], ['c']]);
});

test('a party that leaves takes its columns with it', () => {
  const { admission, apply, admitted } = clients(['a', 'b']);
  apply('a', ['wrong']);
  admission.withdraw('a');
  apply('b', ['right']);
  apply('a', ['right']);
  expect(admitted()).toEqual(['a', 'b']);
});

test("the job's features need no second opinion", () => {
  const { apply, refused } = clients(['a', 'b'], { features: ['age', 'weight'] });
  apply('a', ['age']);
  expect(refused.get('a')).toMatch(/weight/);
});

test('a party that slipped in while the schema was drafted without it must fit that schema', () => {
  const { agreement, admission, apply, refused, admitted } = clients(['a', 'b']);
  apply('a', ['age']);
  const { schema } = agreement.draft(new Map([['a', admission.descriptionOf('a')]]));
  apply('b', ['age'], ['maybe']);
  admission.fix(schema);
  expect(admitted()).toEqual(['a']);
  expect(refused.get('b')).toMatch(/maybe/);
});
