import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { revokeParty } from '#server';
import { ROOT, start, succeed } from './support/command.js';
import { enrol, serve } from './support/identity.js';
import { scratch } from './support/scratch.js';

const PENGUINS = join(ROOT, 'examples/penguins');

function client(invite, state, ...flags) {
  const data = join(PENGUINS, invite.endsWith('bob.invite') ? 'biscoe.csv' : 'dream.csv');
  return start(['client', '--invite', invite, '--data', data, '--state', state, ...flags]);
}

/** A folder with a short job for two parties. */
function workplace() {
  const folder = scratch();
  const job = readFileSync(join(PENGUINS, 'job.yaml'), 'utf8')
    .replace(/^parties:.*/m, 'parties: [ada, bob]')
    .replace(/^rounds:.*/m, 'rounds: 2');
  writeFileSync(join(folder, 'job.yaml'), job);
  const run = (...args) => start(args, { cwd: folder });
  return {
    at: (path) => join(folder, path),
    run,
    server: (...flags) => run('server', 'job.yaml', '--out', 'run', '--listen', '127.0.0.1:0', ...flags),
  };
}

test('three commands train over mutual TLS, and a party is revoked and invited back while the server runs', async () => {
  const { at, run, server: startServer } = workplace();
  const server = startServer();
  await server.says(/invites.ada\.invite and .*bob\.invite[^]*Listening/);
  const invite = (party) => at(`federation/invites/${party}.invite`);

  const ada = client(invite('ada'), at('ada'));
  const [, fingerprint] = await ada.says(/fingerprint is (\w+)/);
  await server.says(new RegExp(`ada enrolled.*${fingerprint}[^]*ada joined`));
  expect(await run('revoke', 'ada').ended).toMatchObject({ code: 0 });
  expect(await ada.ended).toMatchObject({ code: 2, stderr: expect.stringContaining('revoked') });

  expect(await run('invite', 'ada').ended).toMatchObject({ code: 0, stdout: 'federation/invites/ada.invite\n' });
  const parties = [client(invite('ada'), at('ada')), client(invite('bob'), at('bob'))];
  const ends = await Promise.all([server, ...parties].map(({ ended }) => ended));
  expect(ends).toMatchObject([{ code: 0 }, { code: 0 }, { code: 0 }]);
  expect(ends[1].stderr).toMatch(/making a new one[^]*fingerprint is/);
  expect(ends[1].stderr).not.toContain(fingerprint);
  const history = readFileSync(at('run/history.jsonl'), 'utf8').trim().split('\n');
  expect(history.map((line) => JSON.parse(line).parties)).toEqual([
    ['ada', 'bob'],
    ['ada', 'bob'],
  ]);
});

test('a refused party exits 2 and is shown why', async () => {
  const [server, other] = [await serve({ parties: ['ada', 'bob', 'cy', 'di'] }), await serve()];
  await enrol(server, 'ada');
  await revokeParty('bob', { federation: server.federation });
  await succeed('invite', 'cy', '--federation', server.federation, '--invite-days', '0.00000001');
  const cut = join(scratch(), 'cut.invite');
  writeFileSync(cut, readFileSync(server.invite('di')).subarray(0, -200));
  const insecure = ['--insecure', '--server', server.address, '--name', 'di', '--data', PENGUINS, '--state', scratch()];

  const cases = [
    [client(server.invite('ada'), scratch()), /already been used/],
    [client(server.invite('bob'), scratch()), /has revoked this party/],
    [client(server.invite('cy'), scratch()), /invite has expired/],
    [client(server.invite('di'), scratch(), '--server', other.address), /not from this invite's federation/],
    [client(cut, scratch()), /changed or cut short/],
    [start(['client', ...insecure]), /requires TLS/],
  ];
  for (const [{ ended }, reason] of cases) {
    const { code, stderr } = await ended;
    expect(stderr.trim().split('\n')).toEqual([expect.stringMatching(reason)]);
    expect(code).toBe(2);
  }
});

test("the server's flags reach the federation, or are refused", async () => {
  const own = await serve();
  const { at, server } = workplace();
  const [cert, key] = ['ca.crt', 'ca.key'].map((name) => join(own.federation, name));
  const refused = [
    server('--ca-cert', cert),
    server('--insecure', '--invite-days', '1'),
    server('--certificate-days', '0'),
  ];
  expect(await Promise.all(refused.map(({ ended }) => ended))).toMatchObject(
    [/both --ca-cert and --ca-key/, /cannot be used with/, /number of days/].map((reason) => ({
      code: 2,
      stderr: expect.stringMatching(reason),
    })),
  );
  await server(
    '--ca-cert',
    cert,
    '--ca-key',
    key,
    '--federation',
    'fed',
    '--public-host',
    'fl.example.org:443',
    '--invite-days',
    '400',
  ).says(/Listening/);
  const invite = readFileSync(at('fed/invites/ada.invite'), 'utf8');
  expect(invite).toContain('server: fl.example.org:443');
  expect(invite).toContain(readFileSync(cert, 'utf8'));
  expect(Date.parse(/expires: (.*)/.exec(invite)[1]) - Date.now()).toBeGreaterThan(399 * 86_400_000);
  expect(existsSync(at('fed/ca.key'))).toBe(false);
});
