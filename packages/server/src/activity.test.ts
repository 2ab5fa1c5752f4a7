import { expect, onTestFinished, test, vi } from 'vitest';
import { Activity } from './activity.js';

test("a round's time is its training and its secure sum, and nothing else", () => {
  vi.useFakeTimers({ now: 0 });
  onTestFinished(() => vi.useRealTimers());
  const activity = new Activity();
  const work = (stage, seconds) => {
    activity.assigned('a', { id: stage, follows: [] }, stage);
    const receiver = activity.timed('a', stage, { finish() {} });
    vi.advanceTimersByTime(seconds * 1000);
    receiver.finish();
    // Waiting for the others is not this party's time.
    vi.advanceTimersByTime(60_000);
    return activity.of('a').round_seconds;
  };
  expect([work('prepare', 9), work('timed', 3), work('secure', 1)]).toEqual([undefined, 3, 4]);
  expect([work('untimed', 5), work('secure', 1), work('timed', 2)]).toEqual([4, 4, 2]);

  // Nor is the time that a task spends queued behind another.
  activity.assigned('a', { id: 'first', follows: [] }, 'timed');
  activity.assigned('a', { id: 'second', follows: ['first'] }, 'timed');
  for (const [id, seconds] of Object.entries({ first: 7, second: 6 })) {
    vi.advanceTimersByTime(seconds * 1000);
    activity.timed('a', id, { finish() {} }).finish();
    expect(activity.of('a').round_seconds).toBe(seconds);
  }
  expect(activity.of('a').busy_since).toBeUndefined();
});

test('bytes add up over streams and over restarts, and a party that left is not busy', () => {
  const activity = new Activity();
  activity.restore({
    bytes_sent: 1100,
    bytes_received: 0,
    parties: [{ name: 'a', bytes_sent: 100, bytes_received: 0 }],
  });
  activity.connected('a', { bytesSent: 10, bytesReceived: 20, heardAt: 0 });
  activity.assigned('a', { id: '1', follows: [] }, 'timed');
  expect(activity.of('a').busy_since).toBeDefined();
  activity.disconnected('a');
  expect(activity.of('a')).toEqual({ last_contact: '1970-01-01T00:00:00.000Z', bytes_sent: 110, bytes_received: 20 });
  activity.connected('a', { bytesSent: 1, bytesReceived: 2, heardAt: 0 });
  expect(activity.of('a')).toMatchObject({ bytes_sent: 111, bytes_received: 22 });
  expect(activity.traffic()).toEqual({ bytes_sent: 1111, bytes_received: 22 });
});
