import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { start } from './support/command.js';
import { signedIn, TOKEN } from './support/dashboard.js';
import { federation, ISLANDS, penguins, writeJob } from './support/federation.js';
import { gate, hang, probe, PROBE } from './support/trainers.js';

/** Opens connections that say nothing, or never finish their request. */
async function idle(address, count) {
  const { hostname, port } = new URL(`http://${address}`);
  for (let i = 0; i < count; i++) {
    const socket = connect(Number(port), hostname).on('error', () => undefined);
    onTestFinished(() => void socket.destroy());
    await once(socket, 'connect');
    if (i % 2) socket.write('P');
  }
}

test.runIf(process.platform === 'linux').each([['with TLS'], ['without']])(
  'more idle connections than a server has descriptors lock nobody out, %s',
  async (security) => {
    const site = federation();
    const [folder, token] = [join(site.folder, 'federation'), join(site.folder, 'token')];
    writeFileSync(token, TOKEN);
    const ports = ['--listen', '--metrics', '--dashboard-listen'].flatMap((flag) => [flag, '127.0.0.1:0']);
    const flags = [
      ...ports,
      '--dashboard-token-file',
      token,
      ...(security === 'without' ? ['--insecure'] : ['--federation', folder]),
    ];
    const server = start(['server', writeJob(site.folder, { rounds: 1 }), '--out', site.out, ...flags], {
      descriptors: 400,
    });
    const [[, dashboard], [, address], [, metrics]] = await Promise.all(
      [/dashboard is at http:..(\S+)\//, /Listening on (\S+)/, /Metrics are at http:..(\S+)\/metrics/].map(server.says),
    );
    const ask = signedIn({ url: `http://${dashboard}/`, token: TOKEN });
    const events = await ask('events');
    const target = (name) =>
      security === 'without'
        ? { server: address, name, insecure: true }
        : { invite: join(folder, `invites/${name}.invite`) };
    const [first, ...others] = ISLANDS;
    site.party(first, { target: target(first) });
    await server.says(/joined/);

    for (const port of [dashboard, metrics, address]) await idle(port, 450);
    expect((await ask('view')).status).toBe(200);
    expect((await fetch(`http://${metrics}/metrics`)).status).toBe(200);
    for (const name of others) site.party(name, { target: target(name) });
    // Those who were in before were not cut.
    expect(await events.text()).toContain('"last":true');
    expect(await server.ended).toMatchObject({ code: 0, stderr: expect.not.stringContaining(' left') });
  },
);

test.each([
  [undefined, 200, false],
  [TOKEN, 401, true],
])("the metrics show a run's results only to their token (%s)", async (metricsToken, anonymous, shown) => {
  const [site, stuck] = [federation(), gate()];
  const options = { plugins: [probe()], metrics: '127.0.0.1:0', metricsToken, validate: penguins('test') };
  const url = `http://${(await site.serve(PROBE, options)).metricsAddress}/metrics`;
  const plugins = [probe((train, round) => (round.round === 3 ? (stuck.open(), hang(round)) : train()))];
  for (const name of ISLANDS) site.party(name, { plugins });
  await stuck.opened;
  expect((await fetch(url)).status).toBe(anonymous);
  const text = await (await signedIn({ url, token: TOKEN })()).text();
  expect(text).toMatch(/^entente_round [12]$/m);
  expect([text.includes('entente_train_loss'), text.includes('entente_validation')]).toEqual([shown, shown]);
});

test("a simulation's port admits no other program under a party's name", async () => {
  const site = federation();
  const parties = ISLANDS.flatMap((name) => ['--party', `${name}=${penguins(name)}`]);
  const simulation = start(['simulate', writeJob(site.folder, { rounds: 100_000 }), ...parties, '--out', site.out]);
  await simulation.says(/Waiting for/);
  const [, server] = /Listening on (\S+)/.exec(readFileSync(join(site.out, 'train.log'), 'utf8'));
  expect((await site.party('dream', { server }).failure).message).toContain('admits only its own parties');
});
