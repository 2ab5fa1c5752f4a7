// What a later release wrote or says is refused with the advice to upgrade, and its files are left as they are.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { promisify } from 'node:util';
import { Client, credentials, Server, ServerCredentials } from '@grpc/grpc-js';
import { startWorker } from 'entente/client';
import { openModel, VERSION } from 'entente/core';
import { revokeParty } from 'entente/server';
import { TrainedModel } from 'entente/trainers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { FEDERATION_SERVICE, PROTOCOL, verifyAudit, wire, WORKER_SERVICE, workerWire } from '#protocol';
import { federation, PENGUIN_JOB, recorder } from '../support/federation.js';
import { saveModel } from '../support/saved-model.js';
import { scratch } from '../support/scratch.js';
import { play } from './play.js';

const STORED = join(import.meta.dirname, 'fixtures', VERSION);
const UPGRADE = /has format version 99, and this Entente reads up to \d+\. Upgrade Entente/;

/** Gives a file the version 99, and returns its bytes. */
function makeNewer(path) {
  const bytes = readFileSync(path);
  if (bytes.toString('latin1', 0, 7) === 'ENTENTE') {
    bytes.writeUInt32LE(99, 8);
    const tensors = 16 + bytes.readUInt32LE(12);
    const checksum = createHash('sha256').update(bytes.subarray(tensors, -32)).update(bytes.subarray(0, tensors));
    writeFileSync(path, Buffer.concat([bytes.subarray(0, -32), checksum.digest()]));
  } else
    writeFileSync(
      path,
      bytes.toString().replace(/(format_version"?: ?)\d+/, (_, key) => `${key}99`),
    );
  return readFileSync(path);
}

const resume = (name) => (set) => play(set, name);

test.each([
  [/^model\.entente/, (set) => openModel(join(set, 'model.entente'))],
  [/^runs\/run\/run\.json/, resume('run')],
  [/^runs\/run\/train_result\.json/, resume('run')],
  [/^runs\/run\/status\.json/, resume('run')],
  [/^runs\/run\/checkpoints\/round-0+2\.entente/, resume('run')],
  [/^runs\/run\/checkpoints\/round-0+2\.ema\.entente/, resume('run')],
  [/^runs\/run\/audit-head\.json/, resume('run')],
  [/^runs\/run\/audit\.jsonl/, (set) => verifyAudit(join(set, 'runs/run'))],
  [/^runs\/search\/search\.json/, resume('search')],
  [/^runs\/search\/leaderboard\.json/, (set) => openModel(join(set, 'runs/search'))],
  [/^runs\/search\/resting\//, resume('search')],
  [/^federation\/server\.json/, resume('run')],
  [/^federation\/members\/a\.json/, (set) => revokeParty('a', { federation: join(set, 'federation') })],
  [/^federation\/invites\/a\.invite/, resume('run')],
  [/^parties\/a\/party\.json/, resume('run')],
  [/^parties\/a\/identity\/membership\.json/, resume('run')],
  [/^parties\/a\/privacy-ledger\.jsonl/, resume('private')],
  [/^parties\/a\/privacy-charges\.json/, resume('private')],
  [/^parties\/a\/runs\/\w+\/participation\.json/, resume('run')],
  [/^parties\/a\/runs\/\w+\/states\/round-0+2\.state/, resume('run')],
])('a newer %s', async (pattern, use) => {
  const set = scratch();
  cpSync(STORED, set, { recursive: true });
  const names = readdirSync(set, { recursive: true }).filter((name) => pattern.test(name.replaceAll('\\', '/')));
  const files = names.map((name) => [join(set, name), makeNewer(join(set, name))]);
  const error = await use(set).catch((error) => error);
  expect(error).toMatchObject({ code: 'version', message: expect.stringMatching(UPGRADE) });
  expect(names.some((name) => error.message.includes(basename(name)))).toBe(true);
  for (const [path, bytes] of files) expect(readFileSync(path)).toEqual(bytes);
});

test("a newer worker's folder", async () => {
  const state = scratch();
  const start = () => startWorker({ listen: '127.0.0.1:0', security: { state, parties: ['a'] }, log: recorder() });
  await (await start()).close();
  makeNewer(join(state, 'worker.json'));
  await expect(start()).rejects.toThrow(UPGRADE);
});

test('a model with a layer that only a later release has', async () => {
  const meta = { nnDefine: [{ layer: 'Future' }] };
  const load = async (ententeVersion) =>
    TrainedModel.load(await saveModel(join(scratch(), 'm'), { meta, ententeVersion }));
  await expect(load('99.0.0')).rejects.toThrow(/"Future" is not implemented.* from Entente "99.0.0".* Upgrade Entente/);
  await expect(load(VERSION)).rejects.toThrow(/load it with --plugin\.$/);
});

const frame = ($case, value) => ({ message: { $case, value }, more: false, payload: new Uint8Array() });
const blank = (type) => type.decode(new Uint8Array());

// protocol.test.ts has the server's answer to a newer party.
describe('a party that meets a newer server', () => {
  test.each([
    [{ protocol: PROTOCOL.newest + 1 }, {}, /speaks protocol \d+, and this party does not\. Upgrade/],
    [{}, { future: 1 }, /unknown key "future".* from Entente "99.0.0".* Upgrade Entente/],
    [
      {},
      { nn_define: [{ layer: 'ReLU', future: 1 }] },
      /unknown key "future".* from Entente "99.0.0".* Upgrade Entente/,
    ],
  ])('is told to upgrade by %j %j', async (changes, keys, message) => {
    const offer = {
      ...blank(wire.Offer),
      protocol: PROTOCOL.newest,
      ententeVersion: '99.0.0',
      runId: '0123456789abcdef',
      jobJson: JSON.stringify({ ...PENGUIN_JOB, ...keys }),
      ...changes,
    };
    const server = new Server();
    server.addService(FEDERATION_SERVICE, {
      session: (call) => call.once('data', () => call.write(frame('offer', offer))).on('end', () => call.end()),
    });
    const port = await promisify(server.bindAsync).call(server, '127.0.0.1:0', ServerCredentials.createInsecure());
    onTestFinished(() => server.forceShutdown());
    await expect(federation().party('biscoe', { server: `127.0.0.1:${port}` }).finished).rejects.toThrow(message);
  });
});

test('a worker names both releases to a party of another', async () => {
  const worker = await startWorker({ listen: '127.0.0.1:0', security: { insecure: true }, log: recorder() });
  const client = new Client(worker.address, credentials.createInsecure());
  const { path, requestSerialize, responseDeserialize } = WORKER_SERVICE.stage;
  const call = client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize).on('error', () => undefined);
  onTestFinished(() => (call.cancel(), client.close(), worker.close()));
  call.write(frame('open', { ...blank(workerWire.OpenStage), party: 'a', ententeVersion: '99.0.0' }));
  const [{ message }] = await once(call, 'data');
  expect(message.value).toEqual({
    code: 'version',
    text: `It runs Entente ${VERSION}, and the party "99.0.0". Install the same release on both.`,
  });
});
