import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runClient, startWorker } from 'entente/client';
import { createLogger, openModel } from 'entente/core';
import { inviteParty, revokeParty, serveDashboard, startServer } from 'entente/server';
import { TrainedModel } from 'entente/trainers';
import { ROOT } from './support/command.js';
import { PENGUIN_JOB, penguins } from './support/federation.js';
import { scratch } from './support/scratch.js';

const MODEL = join(ROOT, 'test/compatibility/fixtures/0.1.0/model.entente');
const listen = '127.0.0.1:0';
const plain = { server: listen, name: 'dream' };

const server = (options) => (folder) =>
  startServer({ job: PENGUIN_JOB, out: join(folder, 'run'), listen, security: { insecure: true }, ...options });
const client = (options) => (folder) =>
  runClient({
    target: { ...plain, insecure: true },
    data: penguins('dream'),
    state: join(folder, 'state'),
    ...options,
  });
const model = (use) => async () => {
  const loaded = await TrainedModel.load(MODEL);
  return use(loaded).finally(() => loaded.close());
};

test.for([
  ['runClient: unknown key "polcy". The nearest known key is "policy".', client({ polcy: { tallies: false } })],
  ['runClient.acceptDataChange: must be true or false, not "false".', client({ acceptDataChange: 'false' })],
  ['runClient.target.insecure: is missing. Give true.', client({ target: plain })],
  ['runClient.target: unknown key "invit".', client({ target: { invit: 'a.invite' } })],
  ['runClient.target: is missing.', client({ target: undefined })],
  ['runClient.workers[0].invite: is missing.', client({ workers: [{ address: listen }] })],
  ['startServer: unknown key "validation". The nearest known key is "validate".', server({ validation: 'a.csv' })],
  ['startServer.security.insecure: must be true or false', server({ security: { insecure: 'false' } })],
  ['startServer.security: unknown key "federation".', server({ security: { insecure: true, federation: 'f' } })],
  ['startServer.security: unknown key "host".', server({ security: { host: 'example.org' } })],
  ['startWorker.security.parties: is missing.', (state) => startWorker({ listen, security: { state } })],
  ['startWorker: unknown key "stages".', () => startWorker({ listen, security: { insecure: true }, stages: 1 })],
  ['serveDashboard: unknown key "tokn".', (folder) => serveDashboard({ folder, listen, tokn: 'x'.repeat(16) })],
  ['inviteParty: unknown key "days".', (federation) => inviteParty('a', { federation, days: 1 })],
  ['revokeParty: unknown key "folder".', (folder) => revokeParty('a', { folder })],
  ['openModel: unknown key "round".', () => openModel(MODEL, { round: 1 })],
  ['createLogger.level: must be "error" or "warn"', async () => createLogger({ level: 'warning' })],
  ['TrainedModel.load: unknown key "plugin".', () => TrainedModel.load(MODEL, { plugin: [] })],
  ['evaluate: unknown key "dataFormat".', model((loaded) => loaded.evaluate('a.csv', { dataFormat: {} }))],
  ['predict.keep: must be a list', model((loaded) => loaded.predict('a.csv', { keep: 'id' }).next())],
  ['predictScenes: unknown key "force".', model((loaded) => loaded.predictScenes('a.tif', 'b.tif', { force: true }))],
])('plain JavaScript is told before anything is written: %s', async ([message, call]) => {
  const folder = scratch();
  await expect(call(folder)).rejects.toMatchObject({ code: 'usage', message: expect.stringContaining(message) });
  expect(readdirSync(folder)).toEqual([]);
});
