// The entry point of a compute thread. It loads little beside the runtime, so that it starts fast.
import { on } from 'node:events';
import { parentPort, workerData } from 'node:worker_threads';
import * as ort from 'onnxruntime-node';
import type { Tensor } from '#core';
import type { Encoded } from '../onnx/encode.js';
import { buffersOf, clock, copyOf, free, type Errand, type ThreadData, type ThreadReply } from './thread-messages.js';

const { options, closing } = workerData as ThreadData;
const port = parentPort!;
const programs = new Map<number, Omit<Encoded, 'bytes'> & { readonly session: ort.InferenceSession }>();
const shelves = new Map<string, Map<string, Tensor>>();

function shelve(name: string, tensors: Iterable<readonly [string, Tensor]>): void {
  const shelf = shelves.get(name) ?? new Map<string, Tensor>();
  shelves.set(name, shelf);
  const replaced: Tensor[] = [];
  for (const [key, tensor] of tensors) {
    if (shelf.has(key)) replaced.push(shelf.get(key)!);
    shelf.set(key, tensor);
  }
  free(replaced);
}

function find(name: string, from: readonly string[]): Tensor {
  const tensor = from.map((shelf) => shelves.get(shelf)?.get(name)).find(Boolean);
  if (!tensor) throw new Error(`nothing was given as "${name}".`);
  return tensor;
}

async function run({ program, from, into, returned }: NonNullable<Errand['run']>): Promise<[string, Tensor][]> {
  const { session, inputs, outputs } = programs.get(program)!;
  const feeds: Record<string, ort.Tensor> = {};
  for (const { name, wire } of inputs) {
    const { dtype, data, shape } = find(name, from);
    feeds[wire] = new ort.Tensor(dtype, data, shape);
  }
  const results = await session.run(feeds, { logSeverityLevel: 4 });
  const made = outputs.map(({ name, wire }): [string, Tensor] => {
    const { type, dims, data } = results[wire]!;
    return [name, { dtype: type, shape: dims, data } as Tensor];
  });
  shelve(
    into,
    made.filter(([name]) => !returned.includes(name)),
  );
  return made.filter(([name]) => returned.includes(name));
}

async function unload(ids: Iterable<number>): Promise<void> {
  for (const id of ids) {
    await programs.get(id)?.session.release();
    programs.delete(id);
  }
}

async function perform(errand: Errand): Promise<ThreadReply> {
  const { load, put, fetch, clear = [] } = errand;
  if (Atomics.load(closing, 0)) return { failure: 'it is being closed.' };
  const began = clock();
  await unload(errand.unload ?? []);
  if (load) {
    const { bytes, ...ports } = load.encoded;
    programs.set(load.program, { ...ports, session: await ort.InferenceSession.create(bytes, options) });
  }
  if (put) shelve(put.shelf, put.tensors);
  const tensors = new Map(errand.run ? await run(errand.run) : []);
  for (const name of fetch?.names ?? []) tensors.set(name, copyOf(find(name, [fetch!.shelf])));
  for (const name of clear === 'all' ? [...shelves.keys()] : clear) {
    free(shelves.get(name)?.values() ?? []);
    shelves.delete(name);
  }
  return { tensors, began, ended: clock() };
}

async function answer(errand: Errand): Promise<void> {
  const reply = await perform(errand).catch((error: unknown) => ({
    failure: error instanceof Error ? error.message : String(error),
  }));
  port.postMessage(reply, 'tensors' in reply ? buffersOf(reply.tensors.values()) : []);
}

for await (const [errand] of on(port, 'message') as AsyncIterable<[Errand | 'close']>) {
  if (errand === 'close') break;
  await answer(errand);
}
await unload([...programs.keys()]);
port.close();
