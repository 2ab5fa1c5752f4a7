// Handing a model to a party's script and back, beside a bare echo of the same bytes over a Unix socket.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { alternate } from './federation/measure.js';
import { printTable } from './support.js';

const MEGABYTES = 100;
const HAND_OVER = fileURLToPath(new URL('script/hand-over.js', import.meta.url));

/** Each run has its own processes, so that their peaks are its own. */
function measure(side, tensors) {
  const args = ['--expose-gc', HAND_OVER, side, MEGABYTES * 1e6, tensors];
  return JSON.parse(execFileSync(process.execPath, args.map(String), { encoding: 'utf8' }));
}

export default async function script() {
  const rows = [];
  for (const tensors of [1, 1000]) {
    const [bare, entente] = await alternate(3, [() => measure('bare', 1), () => measure('entente', tensors)]);
    const copies = (bytes) => (bytes / MEGABYTES / 1e6).toFixed(2);
    rows.push({
      [`Tensors in ${MEGABYTES} MB`]: tensors.toLocaleString('en'),
      'Bare, ms': bare.round.toFixed(0),
      'Entente, ms': entente.round.toFixed(0),
      Ratio: (entente.round / bare.round).toFixed(2),
      'Client, copies': copies(entente.clientBytes),
      'Script, copies': copies(entente.scriptBytes),
    });
  }
  printTable(rows);
}
