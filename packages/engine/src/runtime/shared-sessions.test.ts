import { expect, test, vi } from 'vitest';
import { SharedSessions } from './shared-sessions.js';

const compiler = () => vi.fn(async () => ({ release: vi.fn(async () => undefined) }));

test('equal graphs are compiled once, and freed with their last use', async () => {
  const [sessions, compile] = [new SharedSessions(), compiler()];
  const [first, second] = await Promise.all([1, 1, 2].map((byte) => sessions.lease(Uint8Array.of(byte), compile)));
  expect(compile).toHaveBeenCalledTimes(2);
  const { release } = await compile.mock.results[0].value;
  await first.release();
  expect(release).not.toHaveBeenCalled();
  await second.release();
  expect(release).toHaveBeenCalledOnce();
  await sessions.lease(Uint8Array.of(1), compile);
  expect(compile).toHaveBeenCalledTimes(3);
});

test('a graph that failed to compile is tried again', async () => {
  const [sessions, compile] = [new SharedSessions(), compiler().mockRejectedValueOnce(new Error('out of memory'))];
  await expect(sessions.lease(Uint8Array.of(1), compile)).rejects.toThrow('out of memory');
  await sessions.lease(Uint8Array.of(1), compile);
  expect(compile).toHaveBeenCalledTimes(2);
});
