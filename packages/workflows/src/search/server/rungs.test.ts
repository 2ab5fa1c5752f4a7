import fc from 'fast-check';
import { expect, test } from 'vitest';
import { judge } from './rungs.js';

const BRACKET = {
  rungs: [
    { round: 1, keep: 3 },
    { round: 3, keep: 1 },
  ],
};

/** `costs` are by round; null is a failure in that round. Only the first `known` rounds have been trained. */
const contender = (costs, known) => ({
  scoreAfter(round) {
    if (costs.slice(0, Math.min(round, known)).includes(null)) return 'failed';
    return round <= known ? { cost: costs[round - 1], standIn: false } : 'pending';
  },
});
const show = (verdicts) => verdicts.map(({ limit, dropped }) => (dropped ? `x${limit}` : limit)).join(' ');

test('one is promoted or dropped as soon as the rest cannot change that', () => {
  const after = (known) =>
    show(
      judge(
        BRACKET,
        [4, 1, 2, 3, 0].map((cost, i) => contender([cost, cost, cost], known[i])),
        9,
      ),
    );
  expect(after([1, 1, 0, 0, 0])).toBe('1 1 1 1 1');
  expect(after([1, 1, 1, 0, 0])).toBe('1 3 1 1 1');
  expect(after([1, 3, 1, 1, 0])).toBe('x1 3 3 1 1');
  expect(after([1, 3, 3, 1, 1])).toBe('x1 3 x3 x1 3');
  expect(after([1, 3, 3, 1, 3])).toBe('x1 x3 x3 x1 9');
});

test('a real score beats a training loss that stands in for one', () => {
  const scores = [
    { cost: 0.1, standIn: true },
    { cost: 5, standIn: false },
  ];
  const contenders = scores.map((score) => ({ scoreAfter: () => score }));
  expect(show(judge({ rungs: [{ round: 1, keep: 1 }] }, contenders, 3))).toBe('x1 3');
});

test('the outcome is that of waiting for all at each rung, in whatever order the scores come', () => {
  const costs = fc.array(fc.array(fc.option(fc.nat(4), { freq: 12 }), { minLength: 9, maxLength: 9 }), {
    minLength: 1,
    maxLength: 9,
  });
  fc.assert(
    fc.property(costs, fc.infiniteStream(fc.nat()), (all, picks) => {
      const wanted = all.map(() => 9);
      let members = all.map((_, i) => i);
      for (const { round, keep } of BRACKET.rungs) {
        for (const i of members) wanted[i] = round;
        const sound = members.filter((i) => !all[i].slice(0, round).includes(null));
        members = sound.sort((a, b) => all[a][round - 1] - all[b][round - 1] || a - b).slice(0, keep);
      }
      for (const i of members) wanted[i] = 9;

      const known = all.map(() => 0);
      for (;;) {
        const verdicts = judge(
          BRACKET,
          all.map((own, i) => contender(own, known[i])),
          9,
        );
        verdicts.forEach(({ limit, dropped }, i) =>
          expect(dropped ? limit === wanted[i] : limit <= wanted[i]).toBe(true),
        );
        const able = verdicts.flatMap(({ limit }, i) => (known[i] < limit ? i : []));
        if (able.length === 0) break;
        known[able[picks.next().value % able.length]]++;
      }
      expect(known).toEqual(wanted);
    }),
    { seed: 8, numRuns: 150 },
  );
});
