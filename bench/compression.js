// Bytes and accuracy with compressed uploads: ten LeNet parties with skewed labels.
import { join } from 'node:path';
import { readStatus } from 'entente/server';
import { simulateLeNet, TEST } from './fashion-mnist.js';
import { inScratch, printTable } from './support.js';

const ROUNDS = 20;

export default async function compression() {
  const rows = [];
  for (const kind of ['none', 'fp16', 'int8']) {
    await inScratch(async (folder) => {
      const rounds = await simulateLeNet(folder, {
        changes: { rounds: ROUNDS, trainer: { local_epochs: 1 }, compression: kind, secure_aggregation: false },
        flags: ['--partition', 'dirichlet:0.5', '--validate', TEST],
      });
      const { bytes_received: bytes } = await readStatus(join(folder, 'run'));
      const { accuracy, loss } = rounds.at(-1).validation;
      rows.push({
        Compression: kind,
        'Bytes in an upload': Math.round(bytes / ROUNDS / 10),
        'Test accuracy, %': (100 * accuracy).toFixed(2),
        'Test loss': loss.toFixed(4),
      });
    });
  }
  printTable(rows);
}
