import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { expect, test } from 'vitest';
import { createLogger } from './log.js';

async function firstEntry(options, write) {
  const stream = new PassThrough({ encoding: 'utf8' });
  const entry = once(stream, 'data');
  write(createLogger({ ...options, stream }));
  return (await entry)[0];
}

test("a peer's text can neither steer the terminal nor pose as an entry", async () => {
  const entry = await firstEntry({}, (log) => log.warn('100%s \x1b[2J\nerror: forged', { party: 'a' }));
  expect(entry).toBe('warning: 100%s \\u001b[2J\n  error: forged\n');
});

test('entries below the level are dropped, and JSON keeps the fields', async () => {
  const entry = await firstEntry({ level: 'warn', format: 'json' }, (log) => {
    log.info('quiet');
    log.error('loud', { round: 3, level: 'debug' });
  });
  expect(JSON.parse(entry)).toEqual({ level: 'error', message: 'loud', round: 3, timestamp: expect.any(String) });
});
