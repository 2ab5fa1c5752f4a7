import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { HopSchedule } from './schedule.js';

const fresh = (count, lead = 2) => Array.from({ length: count }, () => ({ hops: 0, closed: 0, lead }));

/** Plays a script of `event -> effects`. `2.1>b` sends configuration 2 to b in round 1. */
function play(roster, models, script) {
  const schedule = new HopSchedule([...roster], models);
  const events = {
    allow: (limits) => [{ type: 'allowed', limits: limits.map(Number) }],
    hopped: ([number, seconds = 1]) => [{ type: 'hopped', configuration: +number, seconds: +seconds }],
    freed: ([party]) => [{ type: 'freed', party }],
    back: ([number, party, seconds]) => [...events.hopped([number, seconds]), ...events.freed([party])],
    closed: ([number]) => [{ type: 'closed', configuration: +number }],
  };
  const show = ({ configuration, round, party }) =>
    party ? `${configuration}.${round}>${party}` : `close ${configuration}.${round}`;
  for (const line of script.trim().split('\n')) {
    const [command, expected = ''] = line.split('->').map((part) => part.trim());
    const [name, ...words] = command.split(/\s+/);
    const effects = events[name](words).flatMap((event) => schedule.handle(event));
    expect(effects.map(show).join(', '), line.trim()).toBe(expected);
  }
}

/** Runs a whole search on a made-up clock. Each party works through its tasks in order. */
function simulate({ parties, models, rounds, lead = 2, hopTime = () => 1, closeTime = () => 0 }) {
  const roster = Array.from({ length: parties }, (_, i) => `p${i}`);
  const schedule = new HopSchedule(roster, fresh(models, lead));
  const freeAt = new Map(roster.map((party) => [party, 0]));
  const [visits, closes] = [Array.from({ length: models }, () => []), Array.from({ length: models }, () => [])];
  const agenda = [{ at: 0, event: { type: 'allowed', limits: Array(models).fill(rounds) } }];
  let [now, busy] = [0, 0];
  while (agenda.length > 0) {
    const { at, event } = agenda.sort((a, b) => a.at - b.at).shift();
    now = at;
    for (const { type, configuration, round, party } of schedule.handle(event)) {
      if (type === 'close') {
        closes[configuration].push({ round, at: now });
        agenda.push({ at: now + closeTime(), event: { type: 'closed', configuration } });
        continue;
      }
      const seconds = hopTime(configuration, party);
      const start = Math.max(now, freeAt.get(party));
      const end = start + seconds;
      freeAt.set(party, end);
      busy += seconds;
      visits[configuration].push({ round, party, start, end });
      agenda.push(
        { at: end, event: { type: 'hopped', configuration, seconds } },
        { at: end, event: { type: 'freed', party } },
      );
    }
  }
  return { roster, visits, closes, busyShare: busy / (parties * now) };
}

describe('a script', () => {
  test('each model starts at its own party, and a party holds the next one ready', () =>
    play(
      'ab',
      fresh(5),
      `allow 1 1 1 1 1 -> 0.1>a, 1.1>b, 2.1>a, 3.1>b
       hopped 0
       freed a         -> 4.1>a
       back 1 b        -> 0.1>b`,
    ));

  test('a model moves on before it is saved, and before its round counts', () =>
    play(
      'ab',
      fresh(1),
      `allow 2  -> 0.1>a
       hopped 0 -> 0.1>b
       freed a
       back 0 b -> close 0.1, 0.2>a
       back 0 a -> 0.2>b
       back 0 b
       closed 0 -> close 0.2
       closed 0`,
    ));

  test('a model that callbacks steer waits for its round to count', () =>
    play(
      'a',
      fresh(1, 0),
      `allow 2  -> 0.1>a
       back 0 a -> close 0.1
       closed 0 -> 0.2>a`,
    ));

  test('a party that never answers holds up only the models that need it next', () =>
    play(
      'abc',
      fresh(3),
      `allow 1 1 1 -> 0.1>a, 1.1>b, 2.1>c
       back 0 a    -> 0.1>b
       back 1 b    -> 1.1>c
       back 0 b`,
    ));

  test('a model rests at its limit, and goes on when that is raised', () =>
    play(
      'a',
      fresh(1),
      `allow 1  -> 0.1>a
       back 0 a -> close 0.1
       closed 0
       allow 3  -> 0.2>a`,
    ));

  test('the round before a failure still counts, and the failed one never does', () =>
    play(
      'a',
      [{ hops: 1, closed: 0, lead: 2 }],
      `allow 3  -> close 0.1, 0.2>a
       allow 1
       back 0 a
       closed 0`,
    ));

  test('it resumes in the middle of a round', () =>
    play('abc', [...fresh(1), { hops: 4, closed: 1, lead: 2 }], 'allow 0 2 -> 1.2>c'));

  test('the model with the longest way to go comes first', () =>
    play(
      'a',
      fresh(4),
      `allow 2 2 2 2 -> 0.1>a, 1.1>a
       back 0 a 1    -> close 0.1, 2.1>a
       back 1 a 5    -> close 1.1, 3.1>a
       back 2 a 2    -> close 2.1, 1.2>a`,
    ));
});

function expectEveryVisitOnce({ roster, visits, closes }, rounds) {
  visits.forEach((own, configuration) => {
    const wanted = Array.from({ length: rounds * roster.length }, (_, i) => ({
      round: Math.floor(i / roster.length) + 1,
      party: roster[(configuration + i) % roster.length],
    }));
    expect(own.map(({ round, party }) => ({ round, party }))).toEqual(wanted);
    expect(own.every(({ start }, i) => i === 0 || start >= own[i - 1].end)).toBe(true);
    expect(closes[configuration].map(({ round }) => round)).toEqual(Array.from({ length: rounds }, (_, i) => i + 1));
    expect(closes[configuration].every(({ round, at }) => at >= own[round * roster.length - 1].end)).toBe(true);
  });
}

test('every configuration meets every party exactly once a round, for every count of each', () => {
  for (const parties of [1, 2, 3, 4, 5, 7, 12]) {
    for (const models of [1, 2, 3, 4, 5, 8, 13, 41]) expectEveryVisitOnce(simulate({ parties, models, rounds: 3 }), 3);
  }
});

test('and does so whatever the timing', () => {
  const counts = {
    parties: fc.integer({ min: 1, max: 6 }),
    models: fc.integer({ min: 1, max: 12 }),
    rounds: fc.integer({ min: 1, max: 5 }),
  };
  fc.assert(
    fc.property(fc.record({ ...counts, lead: fc.nat(2) }), fc.infiniteStream(fc.nat(20)), (search, times) => {
      const time = () => times.next().value;
      expectEveryVisitOnce(simulate({ ...search, hopTime: time, closeTime: time }), search.rounds);
    }),
    { seed: 8, numRuns: 150 },
  );
});

describe('the parties stay busy', () => {
  test('with equal models, even if validation takes as long as a hop', () => {
    expect(simulate({ parties: 4, models: 4, rounds: 20, closeTime: () => 1 }).busyShare).toBeGreaterThan(0.98);
  });

  test('with one model that is five times as slow as the rest', () => {
    const hopTime = (configuration) => (configuration === 7 ? 5 : 1);
    expect(simulate({ parties: 2, models: 8, rounds: 9, hopTime }).busyShare).toBeGreaterThan(0.9);
  });

  test('from one group of models to the next', () => {
    expect(simulate({ parties: 3, models: 50, rounds: 4 }).busyShare).toBeGreaterThan(0.97);
  });
});
