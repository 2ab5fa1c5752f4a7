// The floor: the model's bytes go down and up a grpc-js stream, with no messages, checks or sums, and the server makes
// one durable write a round, without which it could not resume.
import { once } from 'node:events';
import { open, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Client, credentials, Server, ServerCredentials } from '@grpc/grpc-js';
import { playRole } from './measure.js';

const CHUNK = 1 << 20;
const WINDOW = 4 << 20;
const OPTIONS = { 'grpc-node.flow_control_window': WINDOW, 'grpc.enable_channelz': 0, 'grpc.enable_retries': 0 };
const same = (bytes) => bytes;
const METHOD = {
  path: '/bare/exchange',
  requestStream: true,
  responseStream: true,
  requestDeserialize: same,
  responseSerialize: same,
};

const modelOf = (width) => Buffer.alloc(4 * (width * width + 4 * width + 1), 1);

async function send(stream, model) {
  for (let from = 0; from < model.length; from += CHUNK) {
    if (!stream.write(model.subarray(from, from + CHUNK))) await once(stream, 'drain');
  }
}

/** Copies what arrives into `model`, and calls `whole` each time that it is full. */
function receive(stream, model, whole) {
  let filled = 0;
  stream.on('data', (chunk) => {
    filled = (filled + chunk.copy(model, filled)) % model.length;
    if (filled === 0) whole();
  });
}

async function save(folder, model) {
  const file = await open(join(folder, 'next'), 'w');
  await file.writeFile(model);
  await file.datasync();
  await file.close();
  await rename(join(folder, 'next'), join(folder, 'model'));
  const directory = await open(folder);
  await directory.sync();
  await directory.close();
}

await playRole({
  async server({ folder, parties, width, rounds }) {
    const [model, received] = [modelOf(width), modelOf(width)];
    const calls = [];
    let [missing, wake] = [parties];
    const arrive = () => --missing === 0 && wake();
    const everyone = () => new Promise((resolve) => ([missing, wake] = [parties, resolve]));
    const server = new Server(OPTIONS);
    server.addService(
      { exchange: METHOD },
      { exchange: (call) => (calls.push(call), receive(call, received, arrive), arrive()) },
    );
    const port = await promisify(server.bindAsync).call(server, '127.0.0.1:0', ServerCredentials.createInsecure());
    // grpc-js applies its window option to clients only. Entente's server sets it in the same way.
    for (const http2 of server.http2Servers.keys()) {
      http2.updateSettings({ initialWindowSize: WINDOW });
      http2.on('session', (session) => session.setLocalWindowSize(WINDOW));
    }
    process.send(`127.0.0.1:${port}`);
    await everyone();
    const ends = [];
    for (let round = 0; round < rounds; round++) {
      await Promise.all([everyone(), ...calls.map((call) => send(call, model))]);
      await save(folder, received);
      ends.push(performance.now());
    }
    for (const call of calls) call.end();
    await promisify(server.tryShutdown).call(server);
    return { ends };
  },

  async parties({ address, parties, width }) {
    const join = async () => {
      const client = new Client(address, credentials.createInsecure(), {
        ...OPTIONS,
        'grpc.use_local_subchannel_pool': 1,
      });
      const call = client.makeBidiStreamRequest(METHOD.path, same, same);
      const model = modelOf(width);
      receive(call, model, () => send(call, model));
      await once(call, 'end');
      call.end();
      client.close();
    };
    await Promise.all(Array.from({ length: parties }, join));
  },
});
