import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parsePartition, shareRows } from './partition.js';
import { file, load, open } from './testing/open.js';

function deal(spec, classes, { parties = 10, seed = 1 } = {}) {
  const partition = parsePartition(spec);
  return Array.from({ length: parties }, (_, index) => [
    ...shareRows({ partition, parties, index, seed }, classes.length, classes),
  ]);
}

const balanced = Array.from({ length: 3000 }, (_, row) => row % 10);

test('every row goes to exactly one party, and no party is empty', () => {
  const cases = fc.record({
    classes: fc.array(fc.nat(3), { minLength: 6, maxLength: 60 }).map((rest) => [0, 1, 2, 3, ...rest]),
    parties: fc.integer({ min: 2, max: 10 }),
    spec: fc.constantFrom('iid', 'dirichlet:0.001', 'dirichlet:0.5', 'dirichlet:100', 'labels:2', 'labels:4'),
    seed: fc.nat(),
  });
  const property = fc.property(cases, ({ classes, spec, ...options }) => {
    const shares = deal(spec, classes, options);
    expect(shares.flat().sort((a, b) => a - b)).toEqual([...classes.keys()]);
    expect(shares.filter((rows) => rows.length === 0)).toEqual([]);
  });
  fc.assert(property, { seed: 3, numRuns: 200 });
});

test('the seed decides', () => {
  expect(deal('dirichlet:0.5', balanced)).toEqual(deal('dirichlet:0.5', balanced));
  expect(deal('iid', balanced, { seed: 2 })).not.toEqual(deal('iid', balanced));
});

test('labels:K gives each party K classes', () => {
  const shares = deal('labels:2', balanced);
  expect(shares.map((rows) => [rows.length, new Set(rows.map((row) => balanced[row])).size])).toEqual(
    Array(10).fill([300, 2]),
  );
  expect(() => deal('labels:2', balanced, { parties: 4 })).toThrow(/from 3 to 10/);
});

test.each([0.5, 5])("under dirichlet:%d, a party's part of a class has that distribution's variance", (alpha) => {
  // With one class and two parties the part is Beta(alpha, alpha), and nobody is ever too full to get more.
  const classes = new Uint8Array(2000);
  const partition = { kind: 'dirichlet', alpha };
  const parts = Array.from(
    { length: 400 },
    (_, seed) => shareRows({ partition, parties: 2, index: 0, seed }, 2000, classes).length / 2000,
  );
  const variance = parts.reduce((sum, part) => sum + (part - 0.5) ** 2, 0) / parts.length;
  expect(variance * 4 * (2 * alpha + 1)).toBeGreaterThan(0.8);
  expect(variance * 4 * (2 * alpha + 1)).toBeLessThan(1.2);
});

test.each(['', 'dirichlet', 'dirichlet:0', 'dirichlet:x', 'labels:1.5', 'iid:2'])('%j is no partition', (spec) => {
  expect(() => parsePartition(spec)).toThrow(/not a partition/);
});

test("a table's share holds and describes only its own rows", async () => {
  const path = file(`id,n,c,y\n${Array.from({ length: 12 }, (_, i) => `r${i},${i},k${i % 3},${i % 3}\n`).join('')}`);
  const share = { partition: parsePartition('labels:1'), parties: 3, index: 1, seed: 5 };
  const { description } = (await open(path, {}, { share })).source;
  const own = Number(description.classes[0]);
  expect([description.classes.length, description.columns[1].categories]).toEqual([1, [`k${own}`]]);
  const { x, source } = await load(path, { features: ['n'], classes: [0, 1, 2] }, { share });
  expect(x).toEqual([own, own + 3, own + 6, own + 9]);
  expect(source.ids()).toEqual(x.map((row) => `r${row}`));
  await expect(open(path, {}, { share, labels: 'values' })).rejects.toThrow(/needs classes/);
});
