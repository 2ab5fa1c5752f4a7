import { X509Certificate } from 'node:crypto';
import { appendFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { SILENT, tensorsDigest } from '#core';
import { AuditLog, verifyAudit } from '#protocol';
import { entente, succeed } from './support/command.js';
import { federation, ISLANDS, penguins } from './support/federation.js';
import { scratch } from './support/scratch.js';

async function append(folder, ...parties) {
  const audit = await AuditLog.open(folder);
  audit.signWith(undefined);
  for (const party of parties) audit.tap(SILENT).info(`${party} joined.`, { event: 'joined', party });
  await audit.close();
}

function rewrite(folder, change) {
  const path = join(folder, 'audit.jsonl');
  const lines = readFileSync(path, 'utf8').trim().split('\n');
  writeFileSync(path, `${change(lines).join('\n')}\n`);
}

test('server and parties record joins, refusals and the same digests, under their identities', async () => {
  const site = federation();
  const security = { federation: join(site.folder, 'federation') };
  const invited = (name) => ({ target: { invite: join(security.federation, 'invites', `${name}.invite`) } });
  const server = await site.serve({}, { security });
  await site.party('dream', { ...invited('dream'), policy: { trainers: [] } }).failure;
  await site.party('thief', { ...invited('dream'), data: penguins('dream') }).failure;
  await Promise.all(
    [server, ...ISLANDS.map((name) => site.party(name, invited(name)))].map(({ finished }) => finished),
  );

  const ca = join(security.federation, 'ca.crt');
  const [central, local] = await Promise.all(
    [site.out, site.stateOf('dream')].map((folder) => verifyAudit(folder, new X509Certificate(readFileSync(ca)))),
  );
  expect([central.holder.name, local.holder.name]).toEqual(['Entente server', 'dream']);
  const [job, model] = [server.status().job_digest, tensorsDigest((await server.finished).checkpoint.weights)];
  const holds = ({ entries }, facts) =>
    expect(entries).toEqual(expect.arrayContaining(facts.map((each) => expect.objectContaining(each))));
  holds(central, [
    { event: 'listening', job },
    ...['enrolled', 'declined', 'refused', 'joined'].map((event) => ({ event, party: 'dream' })),
    { event: 'merged', round: 4, parties: ISLANDS, model },
  ]);
  holds(local, [{ event: 'declined' }, { event: 'connected', job }, { event: 'kept', round: 4, model }]);
  expect((await succeed('audit', 'verify', site.out, '--ca-cert', ca)).stdout).toMatch(
    /is whole[^]*signed by Entente server/,
  );

  // Someone without the federation's keys can go on with the chain, or write a new one, but not in the server's name.
  await append(site.out, 'mallory');
  expect(await entente('audit', 'verify', site.out)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/no longer signed by Entente server/),
  });
  const forged = scratch();
  await append(forged, 'mallory');
  await expect(verifyAudit(forged, new X509Certificate(readFileSync(ca)))).rejects.toThrow(
    /no certificate of the given authority/,
  );
});

test.each([
  ['an edited entry', (lines) => lines.with(2, lines[2].replaceAll('bob', 'eve')), /line 3 has been edited/],
  ['an edited last entry', (lines) => lines.with(-1, lines.at(-1).replaceAll('dan', 'eve')), /line 6 has been edited/],
  ['a removed entry', (lines) => lines.toSpliced(1, 1), /line 2 holds entry 3/],
  ['a removed start', (lines) => lines.slice(3), /line 1 holds entry 4/],
  ['a removed end', (lines) => lines.slice(0, -1), /ends at entry 5, and those up to 6 were removed/],
  ['reordered entries', (lines) => lines.with(1, lines[2]).with(2, lines[1]), /line 2 holds entry 3/],
])('verifying finds %s, even after the log has gone on', async (_, change, reason) => {
  const folder = scratch();
  await append(folder, 'ada', 'bob');
  await append(folder, 'cy', 'dan');
  expect((await verifyAudit(folder)).entries).toHaveLength(6);
  rewrite(folder, change);
  await expect(verifyAudit(folder)).rejects.toThrow(reason);
  await append(folder, 'fay');
  await expect(verifyAudit(folder)).rejects.toThrow(/does not verify/);
});

test('a line that a crash tore is no fault, but a missing head is, even after a restart', async () => {
  const folder = scratch();
  await append(folder, 'ada');
  appendFileSync(join(folder, 'audit.jsonl'), '{"number":3,"ti');
  await append(folder, 'bob');
  expect((await verifyAudit(folder)).entries.map(({ party }) => party)).toEqual([undefined, 'ada', undefined, 'bob']);
  rmSync(join(folder, 'audit-head.json'));
  await expect(verifyAudit(folder)).rejects.toThrow(/audit-head.json is missing/);
  await append(folder, 'cy');
  await expect(verifyAudit(folder)).rejects.toThrow(/line 6 says that entries before it may have been removed/);
});
