import { once } from 'node:events';
import { copyFileSync, cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { SILENT } from '#core';
import { DAY_MS, readInvite } from '#protocol';
import { freeAddress } from '../../../../../test/support/proxy.js';
import { scratch } from '../../../../../test/support/scratch.js';
import { openContacts } from './contacts.js';
import { RemoteStage } from './remote-stage.js';
import { startWorker } from './worker.js';

/** A worker for the party `north`, which `restart` starts again with other settings. */
async function workerOf(first = {}) {
  const [state, address] = [join(scratch(), 'worker'), await freeAddress()];
  const begin = (more) => {
    const security = more?.insecure ? more : { state, parties: ['north'], ...more };
    return startWorker({ listen: address, security, log: SILENT });
  };
  let worker = await begin(first);
  onTestFinished(() => worker.close());
  const restart = async (more) => {
    await worker.close();
    worker = await begin(more);
  };
  const sendInvite = (copy = join(scratch(), 'north.invite')) => (
    copyFileSync(join(state, 'invites', 'north.invite'), copy),
    copy
  );
  return { state, address, restart, sendInvite };
}

/** What a worker says to a party of another release. Only one that it has admitted is told of the release. */
async function knock(target, state = scratch()) {
  const [contact] = await openContacts([target], state);
  const open = { ententeVersion: '0.0.0-other', party: '', meta: undefined, clocks: [], heartbeatSeconds: 5 };
  const opening = RemoteStage.open(contact, { stage: 2, open, patienceSeconds: 60 }, new AbortController().signal);
  return opening.catch(({ message }) => message);
}
const ADMITTED = /Install the same release on both/;

test('a worker serves only the key that used its invite, and a party only the worker that wrote it', async () => {
  const { address, restart, sendInvite } = await workerOf();
  const [invite, state] = [sendInvite(), scratch()];
  expect(await knock({ invite }, state)).toMatch(ADMITTED);
  expect(await knock({ invite })).toMatch(/stage 2 .* refused this party. Its invite has been used by another key/);
  expect(await knock({ address, insecure: true })).toMatch(/It requires TLS/);

  const [other, plain] = [await workerOf(), await workerOf({ insecure: true })];
  expect(await knock({ invite, address: other.address }, state)).toMatch(/is not the one that wrote the invite/);
  expect(await knock({ invite, address: plain.address }, state)).toMatch(/does not speak TLS/);

  await restart({ parties: ['south'] });
  expect(await knock({ invite }, state)).toMatch(/replaced or withdrawn/);
  await restart();
  expect(await knock({ invite: sendInvite() }, state)).toMatch(ADMITTED);
});

test('idle connections make room for a party', async () => {
  const { address, sendInvite } = await workerOf();
  const idle = Array.from({ length: 300 }, () => connect(Number(address.split(':')[1]), '127.0.0.1').resume());
  onTestFinished(() => idle.forEach((socket) => socket.destroy()));
  await Promise.all(idle.map((socket) => once(socket, 'connect')));
  expect(await knock({ invite: sendInvite() })).toMatch(ADMITTED);
  expect(idle.filter((socket) => !socket.readableEnded).length).toBeLessThanOrEqual(128);
});

test('a lost copy of a state folder stays shut out once its party has enrolled again', async () => {
  const { restart, sendInvite } = await workerOf();
  const [invite, state, lost] = [sendInvite(), scratch(), scratch()];
  expect(await knock({ invite }, state)).toMatch(ADMITTED);
  cpSync(state, lost, { recursive: true });
  await restart({ reinvite: ['north'] });
  expect(await knock({ invite: sendInvite() }, state)).toMatch(ADMITTED);
  expect(await knock({ invite }, lost)).toMatch(/replaced or withdrawn/);
});

test('an invite that has expired is refused, and replaced at the next start', async () => {
  const { state, restart, sendInvite } = await workerOf();
  const invite = sendInvite();
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 8 * DAY_MS });
  onTestFinished(() => vi.useRealTimers());
  expect(await knock({ invite })).toMatch(/Its invite expired on/);
  vi.useRealTimers();
  const roster = join(state, 'worker.json');
  writeFileSync(roster, readFileSync(roster, 'utf8').replace(/"\d{4}-\d\d-\d\dT/, '"2020-01-01T'));
  await restart();
  expect(await knock({ invite })).toMatch(/replaced or withdrawn/);
  expect(await knock({ invite: sendInvite() })).toMatch(ADMITTED);
});

test('an unused invite follows a corrected --public-host, and the copy that was sent still counts', async () => {
  const { address, restart, sendInvite } = await workerOf();
  const sent = sendInvite();
  await restart({ publicHost: 'localhost:7500' });
  expect((await readInvite(sendInvite(), 'worker')).server).toEqual({ host: 'localhost', port: 7500 });
  expect(await knock({ invite: sent, address })).toMatch(ADMITTED);
});

test('an invite that was sent and deleted outlasts a restart', async () => {
  const { state, restart, sendInvite } = await workerOf();
  const invite = sendInvite();
  rmSync(join(state, 'invites', 'north.invite'));
  await restart();
  expect(await knock({ invite })).toMatch(ADMITTED);
});

test.each([
  [{ publicHost: '0.0.0.0' }, /No party can dial "0.0.0.0".* this worker/],
  [{ publicHost: 'localhost:0' }, /No party can dial/],
  [{ parties: [] }, /Name each party/],
  [{ parties: ['north', 'North'] }, /names a party twice/],
  [{ parties: ['../north'] }, /--party/],
  [{ reinvite: ['south'] }, /"south" is not given as --party/],
])('a worker with %j does not start', async (security, message) => {
  await expect(workerOf(security)).rejects.toThrow(message);
});
