// `--accept-data-change` at the worst moment: the round's sums have been unmasked, and the round does not count.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Accountant } from '#core';
import { federation, historyOf, ISLANDS, penguins } from './support/federation.js';

const chargesOf = (state) =>
  readFileSync(join(state, 'privacy-ledger.jsonl'), 'utf8').trimEnd().split('\n').map(JSON.parse);

function edited(site, name, edit) {
  const [header, ...lines] = readFileSync(penguins(name), 'utf8').trimEnd().split('\n');
  const path = join(site.folder, `${name}-edited.csv`);
  writeFileSync(path, edit(header, lines).join('\n'));
  return path;
}
const shorter = (site, name) => edited(site, name, (header, lines) => [header, ...lines.slice(8)]);

/** The server dies as it saves that round. `resume` starts everyone again, with Dream's changes accepted. */
async function lostRound(job, common = {}, round = 2) {
  const site = federation();
  const server = await site.serve(job);
  server.log.on(new RegExp(`^Round ${round} is merged`), () => expect.fail('The power fails.'));
  await Promise.all([server, ...ISLANDS.map((name) => site.party(name, common))].map(({ failure }) => failure));
  expect(historyOf(site.out)).toHaveLength(round - 1);
  const resume = (changes) =>
    site.run(job, {}, (name) => ({
      ...common,
      ...(name === 'dream' && { ...changes, acceptDataChange: true }),
    }));
  return { site, resume };
}

const VALIDATING = { validate: penguins('test') };

test.each([
  ['other rows', {}, {}, (site) => ({ data: shorter(site, 'dream') })],
  [
    'other rows, of which a share is held out',
    { validation: { share: 0.3 } },
    {},
    (site) => ({ data: shorter(site, 'dream') }),
  ],
  ['another validation file', {}, VALIDATING, (site) => ({ validate: shorter(site, 'test') })],
  ['no validation file any more', {}, VALIDATING, () => ({ validate: undefined })],
  ['a validation file in place of its share', { validation: { share: 0.3 } }, {}, () => VALIDATING],
  [
    'one more column',
    {},
    {},
    (site) => ({
      data: edited(site, 'dream', (header, lines) => [`${header},tag`, ...lines.slice(8).map((line) => `${line},1`)]),
    }),
  ],
])('a party goes on with %s', async (_, job, common, change) => {
  const { site, resume } = await lostRound({ rounds: 3, ...job }, common);
  await resume(change(site));
  expect(historyOf(site.out).map(({ parties }) => parties)).toEqual([ISLANDS, ISLANDS, ISLANDS]);
});

test('a party goes on with other rows after the held round is lost too', async () => {
  const { site, resume } = await lostRound({ rounds: 3 }, VALIDATING);
  rmSync(join(site.out, 'unvalidated.entente'));
  await resume({ data: shorter(site, 'dream') });
  expect(historyOf(site.out)).toHaveLength(3);
});

test('a party goes on with other rows after it has given its part of the scaling, before any round counts', async () => {
  const { site, resume } = await lostRound({ rounds: 1 }, {}, 1);
  await resume({ data: shorter(site, 'dream') });
  expect(historyOf(site.out).map(({ parties }) => parties)).toEqual([ISLANDS]);
});

test("a class that the run lacks is refused with a step that works, and the party's refused try binds nothing", async () => {
  const { site, resume } = await lostRound({ rounds: 3 });
  const relabel = (line, i) => (i < 12 ? line.replace(/Adelie|Chinstrap/, 'Emperor') : line);
  const server = await site.serve({ rounds: 3 });
  const data = edited(site, 'dream', (header, lines) => [header, ...lines.map(relabel)]);
  const { message } = await site.party('dream', { data, acceptDataChange: true }).failure;
  expect(message).toMatch(/Emperor.*remove its rows/);
  await server.stop();
  await resume({ data: edited(site, 'dream', (header, lines) => [header, ...lines.slice(12)]) });
  expect(historyOf(site.out)).toHaveLength(3);
});

const PRIVATE = { privacy: { epsilon: 3, delta: 0.005, public_scaling: true } };

test("a round that is charged twice leaves the rest more noise, within the job's epsilon and a delta that suits the new size", async () => {
  const { site, resume } = await lostRound({ ...PRIVATE, rounds: 8 });
  const { parties } = await resume({
    data: edited(site, 'dream', (header, lines) => [header, ...lines, ...lines, ...lines]),
  });
  const charges = chargesOf(site.stateOf('dream'));
  expect(charges.map(({ round }) => round).join('')).toMatch(/^122+345678$/);
  expect(charges.at(-1).delta).toBe(1e-4);
  expect(new Accountant(charges).epsilon(1e-4)).toBeLessThanOrEqual(3);
  expect(parties[1].log.text()).toMatch(/The noise multiplier rises/);
});

test('with no epsilon left for the last round, the run ends without it', async () => {
  const { site, resume } = await lostRound({ ...PRIVATE, rounds: 2 });
  await resume({ data: shorter(site, 'dream') });
  expect(historyOf(site.out).at(-1)).toMatchObject({ round: 2, left_out: expect.stringMatching(/epsilon/) });
  expect(new Accountant(chargesOf(site.stateOf('dream'))).epsilon(0.005)).toBeLessThanOrEqual(3);
});
