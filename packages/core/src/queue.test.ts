import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { KeyedQueue, SerialQueue } from './queue.js';

function gate(): { opened: Promise<void>; open: () => void } {
  let open!: () => void;
  return { opened: new Promise((resolve) => (open = resolve)), open };
}

const failWith = (error: Error) => () => Promise.reject(error);

test('a task starts after the call that adds it, and after the task before it has ended', async () => {
  const [queue, first, started] = [new SerialQueue(), gate(), [] as number[]];
  void queue.run(() => (started.push(1), first.opened));
  const second = queue.run(() => started.push(2));
  expect([started, queue.size]).toEqual([[], 2]);
  await setImmediate();
  expect(started).toEqual([1]);
  first.open();
  expect(await second).toBe(2);
  expect(queue.size).toBe(0);
});

test('a failure reaches only its own caller, however late that looks', async () => {
  const queue = new SerialQueue();
  const failed = queue.run(failWith(new Error('full')));
  await queue.settled();
  await setImmediate();
  await expect(failed).rejects.toThrow('full');
  expect(await queue.run(() => 'next')).toBe('next');
});

test('a queue that has halted starts nothing more', async () => {
  const queue = new SerialQueue({ haltOnError: (error) => error instanceof RangeError });
  const started: string[] = [];
  void queue.run(failWith(new Error('passing')));
  void queue.run(() => started.push('before'));
  void queue.run(failWith(new RangeError('final')));
  await expect(queue.run(() => started.push('after'))).rejects.toThrow('final');
  await expect(queue.settled()).rejects.toThrow('final');
  expect(started).toEqual(['before']);
});

test('keys wait and halt apart', async () => {
  const [queue, held] = [new KeyedQueue<string>({ haltOnError: true }), gate()];
  void queue.run('a', () => held.opened);
  const last = queue.run('a', () => 'a');
  await expect(queue.run('b', failWith(new Error('full')))).rejects.toThrow('full');
  await setImmediate();
  expect([queue.isBusy('a'), queue.isBusy('b')]).toEqual([true, false]);
  held.open();
  expect([await last, queue.isBusy('a')]).toEqual(['a', false]);
  await expect(queue.run('b', () => 'b')).rejects.toThrow('full');
});
