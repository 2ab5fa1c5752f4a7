import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { checkServerIdentity } from 'node:tls';
import { Client, credentials } from '@grpc/grpc-js';
import { expect, onTestFinished } from 'vitest';
import { loggerFrom } from '#core';
import { FEDERATION_SERVICE } from '#protocol';
import { openDialer } from '../../packages/client/src/dialer/dialer.js';
import { listen } from '../../packages/server/src/listener/listener.js';
import { scratch } from './scratch.js';

export const SECOND_IN_DAYS = 1 / 86_400;
export const FRAME = { message: undefined, more: false, payload: Buffer.from('ping') };

function recordingLog() {
  const lines = [];
  return {
    lines,
    log: loggerFrom((level, message, fields) => lines.push(`${level}: ${message} ${JSON.stringify(fields)}`)),
  };
}

/** A real listener whose sessions answer each frame with the name in the caller's certificate. */
export async function serve({ address = '127.0.0.1:0', parties = ['ada', 'bob'], ...security } = {}) {
  security.federation ??= join(scratch(), 'federation');
  const { lines, log } = recordingLog();
  const [admitted, revoked] = [[], []];
  const listener = await listen({
    address,
    security,
    parties,
    log,
    onSession(call, certified) {
      admitted.push(certified);
      call.on('data', () => call.write({ ...FRAME, payload: Buffer.from(String(certified)) }));
      call.on('end', () => call.end());
    },
    onRevoked: (party) => revoked.push(party),
  });
  onTestFinished(() => listener.close());
  const { federation } = security;
  const invite = (party) => join(federation, 'invites', `${party}.invite`);
  return {
    ...listener,
    port: Number(listener.address.split(':').at(-1)),
    federation,
    invite,
    admitted,
    revoked,
    lines,
  };
}

/** Sends a frame, and resolves with the answer's text. */
export async function ping(call) {
  call.write(FRAME);
  const [frame] = await once(call, 'data');
  return Buffer.from(frame.payload).toString();
}

/** A real dialer. `visit` resolves with who the server takes it for, and rejects with what its user would be told. */
export async function party(target, state = scratch()) {
  const { lines, log } = recordingLog();
  const dialer = await openDialer({ target: typeof target === 'string' ? { invite: target } : target, state, log });
  onTestFinished(() => dialer.close());
  const dial = () => dialer.dial(new AbortController().signal);
  const visit = async () => {
    try {
      const call = await dial();
      const name = await ping(call);
      await once(call.end(), 'status');
      return name;
    } catch (error) {
      throw dialer.explain(error);
    }
  };
  return { dialer, dial, visit, state, lines, file: (name) => join(state, 'identity', name) };
}

/** A party that has visited once. */
export async function enrol(server, name) {
  const member = await party(server.invite(name));
  await member.visit();
  return member;
}

/** The key and certificate that a party holds now. */
export function papersOf(member) {
  return { key: readFileSync(member.file('party.key')), cert: readFileSync(member.file('party.crt')) };
}

/** An ordinary gRPC client that trusts the server's authority, and shows these papers if any. */
export function grpcClient(server, { key, cert, plaintext } = {}) {
  const tls = () =>
    credentials.createSsl(readFileSync(join(server.federation, 'ca.crt')), key, cert && Buffer.from(cert), {
      checkServerIdentity: (_, peer) => checkServerIdentity('127.0.0.1', peer),
    });
  const client = new Client(server.address, plaintext ? credentials.createInsecure() : tls(), {
    'grpc.use_local_subchannel_pool': 1,
    // Otherwise grpc-js gives TLS an address as the server's name, and Node warns.
    'grpc.ssl_target_name_override': 'localhost',
  });
  onTestFinished(() => client.close());
  const stream = ({ path, requestSerialize, responseDeserialize }) =>
    client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize).on('error', () => undefined);
  return {
    stream,
    session: () => stream(FEDERATION_SERVICE.session),
    call: ({ path, requestSerialize, responseDeserialize }, request) =>
      new Promise((resolve, reject) =>
        client.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, (error, response) =>
          error ? reject(error) : resolve(response),
        ),
      ),
  };
}

/** A TCP server on loopback that lasts as long as the test. */
export async function tcpServer(onSocket) {
  const server = createServer((socket) => {
    onTestFinished(() => socket.destroy());
    onSocket(socket.on('error', () => undefined));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { server, address: `127.0.0.1:${server.address().port}` };
}

/** Resolves when a socket or a stream has closed, with or without an error. */
export function closed(socket) {
  return new Promise((resolve) => socket.on('error', () => undefined).once('close', resolve));
}

/** Matches an EntenteError. */
export function refusal(code, pattern) {
  return { name: 'EntenteError', code, message: expect.stringMatching(pattern) };
}
