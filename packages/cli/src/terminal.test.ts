import { expect, test } from 'vitest';
import { barLine } from './terminal.js';

const CAPTION = 'Round 10/20: train loss 0.1340; validation loss 0.1609, accuracy 0.9853';

test.each([
  [119, `${'█'.repeat(12)}${'░'.repeat(12)} ${CAPTION}`],
  [79, `███░░░ ${CAPTION}`],
  [70, '██████░░░░░░ Round 10/20: train loss 0.1340; validation loss 0.1609'],
  [19, '███░░░ Round 10/20'],
])('a bar fits %i columns without cutting a number', (width, line) => {
  expect(barLine(0.5, CAPTION, width)).toBe(line);
});
