import { expect, test } from 'vitest';
import { nextSteps } from './summary.js';

test('the suggested prediction reads the data as the run did', () => {
  expect(nextSteps({ model: 'run', data: 'a.csv', dataFormat: { sheet: '2' } })).toContain(
    'entente predict run --data a.csv --data-format sheet=2 --out predictions.csv',
  );
});
