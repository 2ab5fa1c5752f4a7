import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Coordinator } from './coordinator.js';

/**
 * Plays a script. Each line is `event -> effects`; time passes only on `wait`, which wakes the coordinator whenever it
 * asked to be woken. An answer is named by its party and its poll, as in `a1`.
 */
function play(script) {
  const coordinator = new Coordinator();
  let [now, id] = [0, 0];
  const feed = (event) => coordinator.handle(event, now);
  const commands = {
    join: (parties) => parties.flatMap((party) => feed({ type: 'joined', party })),
    leave: (parties) => parties.flatMap((party) => feed({ type: 'left', party })),
    stop: () => feed({ type: 'stopped' }),
    reject: ([party, poll = id]) => feed({ type: 'rejected', party, poll: Number(poll) }),
    answer: ([party, poll = id]) => feed({ type: 'answered', party, poll: Number(poll), answer: party + poll }),
    awaiting: () => [{ type: 'names', parties: coordinator.waitingFor() }],
    open(words) {
      const parties = words.filter((word) => !word.includes('='));
      const given = Object.fromEntries(words.filter((word) => word.includes('=')).map((word) => word.split('=')));
      const { quorum = parties.length, timeout = 1000, grace = 10, patience = 100 } = given;
      const times = { quorum: +quorum, timeout: +timeout, grace: +grace, patience: +patience };
      return feed({
        type: 'opened',
        poll: { id: ++id, parties, reserves: given.reserves?.split(',') ?? [], ...times },
      });
    },
    wait([duration]) {
      const [until, effects] = [now + Number(duration), []];
      while (coordinator.wakeAt() <= until) {
        now = coordinator.wakeAt();
        effects.push(...feed({ type: 'woke' }));
      }
      now = until;
      return effects;
    },
  };
  const show = ({ type, party, answer, answers, cause, parties }) =>
    [type, party, answer, cause, ...(answers?.values() ?? parties ?? [])].filter(Boolean).join(' ');
  for (const line of script.trim().split('\n')) {
    const [command, expected = ''] = line.split('->').map((part) => part.trim());
    const [name, ...words] = command.split(/\s+/);
    expect(commands[name](words).map(show).join(', '), line.trim()).toBe(expected);
  }
}

describe('by default', () => {
  test('a round waits for everyone and closes in name order', () =>
    play(`
      join c a b
      open a b c  -> ask a, ask b, ask c
      answer c
      answer a
      awaiting    -> names b
      answer b    -> close a1 b1 c1`));

  test('a party that starts late is asked when it comes', () =>
    play(`
      join a
      open a b  -> ask a
      answer a
      wait 99
      awaiting  -> names b
      join b    -> ask b
      answer b  -> close a1 b1`));

  test('a party that dies at work is asked again when it returns, however long its grace has been over', () =>
    play(`
      join a b
      open a b  -> ask a, ask b
      answer a
      leave b
      wait 50
      join b    -> ask b
      answer b  -> close a1 b1`));

  test('an answer stands though its party dies afterwards, and the party is not asked twice', () =>
    play(`
      join a b
      open a b  -> ask a, ask b
      answer a
      leave a
      join a
      answer b  -> close a1 b1`));

  test('a new connection gets the task again even if the old one was never seen to end', () =>
    play(`
      join a
      open a    -> ask a
      join a    -> ask a
      answer a  -> close a1`));

  test('a party that stays away stops the run after the patience, which a return starts anew', () =>
    play(`
      join a b
      open a b  -> ask a, ask b
      answer a
      leave b
      wait 99
      join b    -> ask b
      leave b
      wait 99
      wait 1    -> discard a1, fail missing b`));

  test('long work is not an absence, but a party that hangs for ever stops the run', () =>
    play(`
      join a b
      open a b  -> ask a, ask b
      answer a
      wait 1099
      wait 1    -> cancel b, discard a1, fail missing b`));
});

describe('an answer', () => {
  test('never counts twice', () =>
    play(`
      join a b
      open a b  -> ask a, ask b
      answer a
      answer a  -> discard a1
      answer b  -> close a1 b1
      answer b  -> discard b1`));

  test('never counts in another round', () =>
    play(`
      join a b
      open a b quorum=1 timeout=5  -> ask a, ask b
      answer a
      wait 5                       -> cancel b, close a1
      open a b                     -> ask a, ask b
      answer b 1                   -> discard b1
      reject b 1
      answer a
      answer b                     -> close a2 b2`));

  test('does not count from a party that was not asked', () =>
    play(`
      join a b
      open a    -> ask a
      answer b  -> discard b1
      answer a  -> close a1`));

  test('that is rejected cannot be replaced, and the round goes on if the quorum allows', () =>
    play(`
      join a b c
      open a b c quorum=2  -> ask a, ask b, ask c
      reject b
      answer b             -> discard b1
      leave b
      join b
      answer a
      answer c             -> close a1 c1`));

  test('that is rejected ends the round at once if the quorum is out of reach', () =>
    play(`
      join a b c
      open a b c  -> ask a, ask b, ask c
      answer a
      reject b    -> cancel c, discard a1, fail rejected b`));
});

describe('with a quorum', () => {
  test('stragglers are waited for until the timeout, and no longer', () =>
    play(`
      join a b c
      open a b c quorum=2 timeout=30  -> ask a, ask b, ask c
      answer a
      answer b
      wait 29
      wait 1                          -> cancel c, close a1 b1`));

  test('the timeout does not close a round below its quorum', () =>
    play(`
      join a b c
      open a b c quorum=2 timeout=30  -> ask a, ask b, ask c
      answer a
      wait 60
      answer c                        -> cancel b, close a1 c1`));

  test('the timeout runs from when enough parties are there', () =>
    play(`
      join a
      open a b c quorum=2 timeout=30  -> ask a
      answer a
      wait 90
      join b c                        -> ask b, ask c
      answer b
      wait 29
      answer c                        -> close a1 b1 c1`));

  test('a dead party costs its grace once, and returns in the next round', () =>
    play(`
      join a b c
      open a b c quorum=2  -> ask a, ask b, ask c
      leave c
      answer a
      answer b
      wait 9
      wait 1               -> close a1 b1
      open a b c quorum=2  -> ask a, ask b
      join c
      answer a
      answer b             -> close a2 b2
      open a b c quorum=2  -> ask a, ask b, ask c`));

  test('a party that reconnects within its grace still counts', () =>
    play(`
      join a b
      open a b quorum=1  -> ask a, ask b
      leave b
      answer a
      wait 9
      join b             -> ask b
      wait 50
      answer b           -> close a1 b1`));

  test('a party that has never come gets its grace from when the others are there', () =>
    play(`
      open a b c quorum=2
      wait 50
      join a b  -> ask a, ask b
      answer a
      answer b
      wait 9
      wait 1    -> close a1 b1`));

  test('a reserve stands in only when a sampled party is gone for good', () =>
    play(`
      join a b d e
      open a b reserves=c,e,d  -> ask a, ask b
      leave b
      wait 9
      wait 1                   -> ask e
      answer a
      answer e                 -> close a1 e1`));

  test('too few parties for too long stop the run', () =>
    play(`
      join a b c
      open a b c quorum=2  -> ask a, ask b, ask c
      leave b c
      answer a
      wait 100             -> discard a1, fail missing b c`));
});

test('stopping cancels the work and frees the answers', () =>
  play(`
    join a b
    open a b  -> ask a, ask b
    answer a
    stop      -> cancel b, discard a1
    answer b  -> discard b1
    wait 5000`));

test('whatever happens, each answer leaves once, a close has its quorum, and no poll waits for ever', () => {
  const party = fc.constantFrom('a', 'b', 'c', 'd');
  const step = fc.record({
    type: fc.constantFrom('joined', 'joined', 'left', 'answered', 'answered', 'rejected', 'woke'),
    party,
    stale: fc.boolean(),
    delay: fc.nat(15),
  });
  fc.assert(
    fc.property(fc.array(step, { maxLength: 80 }), fc.nat(3), (steps, quorum) => {
      const coordinator = new Coordinator();
      const held = new Set();
      let [now, id, open] = [0, 0, false];
      const feed = (event) => {
        for (const effect of coordinator.handle(event, now)) {
          const leaving = effect.answers ? [...effect.answers.values()] : effect.answer ? [effect.answer] : [];
          for (const answer of leaving) expect(held.delete(answer)).toBe(true);
          if (effect.type === 'close') {
            expect(leaving.length).toBeGreaterThanOrEqual(quorum);
            expect(leaving.filter((answer) => answer.poll !== id)).toEqual([]);
          }
          if (effect.type === 'close' || effect.type === 'fail') open = false;
        }
      };
      for (const { type, party, stale, delay } of steps) {
        if (!open) {
          open = true;
          const times = { timeout: 40, grace: 10, patience: 60 };
          feed({ type: 'opened', poll: { id: ++id, parties: ['a', 'b', 'c'], reserves: ['d'], quorum, ...times } });
        }
        now += delay;
        const answer = { poll: stale ? id - 1 : id };
        if (type === 'answered') held.add(answer);
        feed({ type, party, poll: answer.poll, answer });
      }
      while (open) {
        now = coordinator.wakeAt();
        expect(now).toBeLessThan(Infinity);
        feed({ type: 'woke' });
      }
      expect(held.size).toBe(0);
    }),
    { seed: 5, numRuns: 500 },
  );
});
