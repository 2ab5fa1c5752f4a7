import { EntenteError, type DataSchema } from '#core';
import { positionsFrom, type Dataset } from '#data';
import type { LossPlugin } from './plugin.js';

const ROWS_AT_ONCE = 64;

/** A binary loss has no minimum at a label outside 0 to 1, such as a percentage, and no probability could predict it. */
export async function checkLabelRange(
  { name, expects }: LossPlugin,
  { task }: DataSchema,
  data: Dataset,
): Promise<void> {
  if (task !== 'regression' || (expects !== 'log-odds' && expects !== 'probabilities')) return;
  data.expect?.(positionsFrom(0, data.rows));
  for (let start = 0; start < data.rows; start += ROWS_AT_ONCE) {
    const { y } = await data.read(positionsFrom(start, Math.min(start + ROWS_AT_ONCE, data.rows)));
    if (!y?.data.some((label) => label < 0 || label > 1)) continue;
    const message = `${name} takes labels from 0 to 1, but some lie outside. Divide them by their upper limit, or use a loss such as MSELoss.`;
    throw new EntenteError('data', message);
  }
}
