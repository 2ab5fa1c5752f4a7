import { expect, test } from 'vitest';
import { searchStatus, searchSummary } from './search-summary.js';

const summary = { method: 'list', mode: 'hopping', measure: 'loss', direction: 'min', rounds_trained: 3 };
const entry = (configuration, more) => ({ configuration, status: 'waiting', settings: {}, rounds: 1, ...more });

test('the status names the configurations that an absent party holds up, and no others', () => {
  const configurations = [
    entry(4, { party: 'dream', score: 0.25 }),
    entry(0, { party: 'biscoe', status: 'running' }),
    entry(1, { party: 'dream' }),
  ];
  expect(searchStatus({ summary, configurations }, ['dream', 'torgersen'])).toEqual({
    Search: '2 waiting, 1 running',
    Leader: 'configuration 4, loss 0.2500',
    Delayed: 'dream holds up configurations 1 and 4',
  });
});

test("a net's name and a party's reason cannot steer the terminal", () => {
  const failed = entry(0, { status: 'failed', settings: { nn_define: '\x1b[2Jwide' }, reason: '\x1b[2Jno' });
  const text = searchSummary({ summary: { ...summary, elapsed_seconds: 1 }, configurations: [failed] }, 'run');
  expect(text).toMatch(/wide[^]*Configuration 0 failed/);
  expect(text).not.toContain('\x1b');
});
