import fc from 'fast-check';
import { expect, test } from 'vitest';
import { enrolled, invited, judge, newcomer, revoked } from './member.js';

const KEYS = ['k1', 'k2', 'k3', 'k4'];
const step = fc.oneof(
  fc.constantFrom('invite', 'invite', 'revoke'),
  fc.record({ key: fc.constantFrom(...KEYS), invitesAgo: fc.constantFrom(0, 0, 1, 2) }),
);

test('in any history one key speaks for a party, an invite admits one key, and a key that was out stays out', () => {
  let enrolments = 0;
  const property = fc.property(fc.array(step, { maxLength: 40, size: 'max' }), (steps) => {
    let [member, invites, usable, holder] = [newcomer('ada'), 0, false, undefined];
    const out = new Set();
    for (const next of steps) {
      if (next === 'invite') {
        member = invited(member, { digest: `i${++invites}`, expires: '2030-01-01T00:00:00Z' });
        usable = true;
      } else if (next === 'revoke') {
        out.add(holder);
        [member, usable, holder] = [revoked(member), false, undefined];
      } else {
        const verdict = judge(member, { key: next.key, digest: `i${invites - next.invitesAgo}`, now: 0 });
        expect(verdict === 'enrol').toBe(usable && next.invitesAgo === 0 && !out.has(next.key));
        if (verdict !== 'enrol') continue;
        enrolments++;
        if (holder !== next.key) out.add(holder);
        [member, usable, holder] = [enrolled(member, next.key), false, next.key];
      }
      const speakers = KEYS.filter((key) => judge(member, { key, digest: '', now: 0 }) === 'renew');
      expect(speakers).toEqual(holder ? [holder] : []);
    }
  });
  fc.assert(property, { seed: 5, numRuns: 200 });
  expect(enrolments).toBeGreaterThan(200);
});
