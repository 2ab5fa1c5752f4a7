import { promisify } from 'node:util';
import { Client, credentials, Server, ServerCredentials } from '@grpc/grpc-js';
import { onTestFinished } from 'vitest';
import { FEDERATION_SERVICE } from '#protocol';

/**
 * Stands between parties and a server without TLS, and sees every frame. `down(task, link)` may change a task, and
 * swallows it by returning false. `up(frame, link)` may do the same to what a party sends. `link.party` says whose
 * stream it is, and `link.fail(task)` answers in that party's place that it cannot do the task.
 */
export async function startRelay(target, { down = () => true, up = () => true }) {
  const { path, requestSerialize, responseDeserialize } = FEDERATION_SERVICE.session;
  const client = new Client(target, credentials.createInsecure(), { 'grpc.use_local_subchannel_pool': 1 });
  const server = new Server();
  server.addService(FEDERATION_SERVICE, {
    session(near) {
      const far = client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize);
      const fail = ({ id: taskId }, code = 'network') => {
        const value = { taskId, code, text: 'it dropped out', stays: true };
        far.write({ message: { $case: 'failure', value }, more: false, payload: new Uint8Array() });
        return false;
      };
      const link = { party: '', fail };
      near.on('data', (frame) => {
        if (frame.message?.$case === 'hello') link.party = frame.message.value.party;
        if (up(frame, link) !== false) far.write(frame);
      });
      far.on('data', (frame) => {
        if (frame.message?.$case !== 'task' || down(frame.message.value, link) !== false) near.write(frame);
      });
      near.on('end', () => far.end()).on('cancelled', () => far.cancel());
      far.on('end', () => near.end()).on('error', () => near.end());
    },
  });
  const port = await promisify(server.bindAsync).call(server, '127.0.0.1:0', ServerCredentials.createInsecure());
  onTestFinished(() => (server.forceShutdown(), client.close()));
  return `127.0.0.1:${port}`;
}

/** `advertise`, `share`, `mask`, `confirm`, `unmask`, or the name of a task that is not part of a secure sum. */
export function stageOf({ work: { $case, value } }) {
  return $case === 'secure' ? value.stage.$case : value.masking ? 'advertise' : value.name;
}

/** A task's call with its `input` decoded, or undefined for a later stage of a secure sum. */
export function callOf({ work: { $case, value } }) {
  return $case === 'call' ? { ...value, input: value.inputJson ? JSON.parse(value.inputJson) : undefined } : undefined;
}

/** Changes a task in place: `input` replaces keys of its input, and the rest those of its call. */
export function changeCall(task, { input, ...fields }) {
  const inputJson = input && JSON.stringify({ ...callOf(task).input, ...input });
  Object.assign(task.work.value, fields, input && { inputJson });
}
