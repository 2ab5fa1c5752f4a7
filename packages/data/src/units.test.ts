import { expect, test } from 'vitest';
import { compareUnits, conflictingParties, sampleWithout } from './units.js';

const site = (count, mean, deviation) => ({ count, mean, deviation });
const times = ({ count, mean, deviation }, factor, offset = 0) =>
  site(count, mean * factor + offset, deviation * factor);

function pooled(sites) {
  const sum = (of) => sites.reduce((total, own) => total + own.count * of(own), 0);
  const count = sum(() => 1);
  const mean = sum((own) => own.mean) / count;
  return site(count, mean, Math.sqrt(sum((own) => own.deviation ** 2 + (own.mean - mean) ** 2) / count));
}

/** The positions of the sites that stop the run. */
function atOdds(...sites) {
  const verdicts = sites.map((own, i) => [String(i), compareUnits(own, sampleWithout(pooled(sites), own))]);
  return conflictingParties(new Map(verdicts));
}

test("takes a party's own rows out of the totals", () => {
  const [own, ...others] = [site(5000, 5.5e3, 1.4e3), site(40, 5, 1), site(90, 6, 2)];
  const { count, mean, deviation } = sampleWithout(pooled([own, ...others]), own);
  expect([count, mean]).toEqual([130, expect.closeTo(pooled(others).mean, 8)]);
  expect(deviation).toBeCloseTo(pooled(others).deviation, 5);
});

test.each([
  ['pounds', site(120, 78, 16), 2.2046],
  ['inches', site(120, 170, 10), 1 / 2.54],
  ['g/L', site(120, 13.5, 1.8), 10],
  ['haemoglobin in mmol/L', site(120, 13.5, 1.8), 1 / 1.611],
  ['mg/dL', site(120, 6.2, 2.4), 18],
  ['µmol/L', site(120, 1.1, 0.7), 88.4],
  ['a skewed column', site(120, 25, 50), 10],
  ['a very skewed one', site(40, 25, 90), 1000],
  ['a change about 0', site(120, -0.1, 3), 10],
  ['fever in Fahrenheit', site(120, 37, 0.7), 1.8, 32],
  ['weather in Fahrenheit', site(120, 9, 8), 1.8, 32],
])('finds %s among two parties, among four, and at the majority', (_, usual, factor, offset = 0) => {
  const odd = times(usual, factor * 1.03, offset);
  expect(atOdds(usual, odd)).toEqual(['0', '1']);
  expect(atOdds(usual, usual, times(usual, 0.95), odd)).toContain('3');
  expect(atOdds(usual, usual, { ...odd, count: 50_000 })).toContain('2');
});

test('finds pounds at half of the parties, none of which stands apart', () => {
  const kilograms = site(200, 78, 16);
  expect(atOdds(...Array(4).fill(kilograms), ...Array(4).fill(times(kilograms, 2.2046)))).toHaveLength(4);
});

test.each([
  ['a placeholder', site(199, 249, 49), site(30, 0, 0)],
  ['a placeholder at the majority', site(100, 249, 49), site(100, 247, 68), site(3000, 0, 0)],
  ['a rare flag', site(5000, 0.4, Math.sqrt(0.24)), site(5000, 0.002, Math.sqrt(0.002 * 0.998))],
  ['heavier penguins', site(134, 4700, 787), site(99, 3700, 411), site(43, 3700, 403)],
  ['a geriatric ward', site(300, 82, 6), site(900, 45, 17)],
  ['other years', site(300, 2008, 1), site(300, 2021, 1)],
  ['sicker patients', site(300, 30, 55), site(300, 10, 20)],
  ['one wild cell', site(100, 148, 690), site(300, 78, 16)],
  ['a few cells', site(9, 170, 35), site(300, 78, 16)],
])('lets %s pass', (_, ...sites) => {
  expect(atOdds(...sites)).toEqual([]);
});

test('a declared scaling may be rough, but not in another unit', () => {
  const age = site(200, 54, 9);
  for (const rough of [site(Infinity, 0, 100), site(Infinity, 50, 50), site(Infinity, 18, 72)]) {
    expect(compareUnits(age, rough)).toBeUndefined();
  }
  expect(compareUnits(site(200, 104, 30), site(Infinity, 5.5, 2))).toBe('apart');
});
