import { expect, test } from 'vitest';
import { brand } from './brand.js';

function copy() {
  class Base {}
  class Plain extends Base {}
  class Branded extends Base {}
  brand(Base, 'test.Base');
  brand(Branded, 'test.Branded');
  return { Base, Plain, Branded };
}

test('a branded class knows the objects of another copy, and its subclasses claim no others', () => {
  const [ours, theirs] = [copy(), copy()];
  const classesOf = (value: unknown) =>
    Object.entries(ours).flatMap(([name, type]) => (value instanceof type ? name : []));
  expect(classesOf(new theirs.Base())).toEqual(['Base']);
  expect(classesOf(new theirs.Plain())).toEqual(['Base']);
  expect(classesOf(new theirs.Branded())).toEqual(['Base', 'Branded']);
  expect(classesOf(new ours.Plain())).toEqual(['Base', 'Plain']);
  expect([null, 'text', {}].flatMap(classesOf)).toEqual([]);
});
