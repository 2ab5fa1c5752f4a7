// A round with no training, beside a bare exchange of the same bytes.
import { alternate, measure } from './federation/measure.js';
import { printTable } from './support.js';

const CASES = [
  { parties: 10, size: '4 kB', rounds: 500, repeats: 5 },
  { parties: 8, size: '100 MB', rounds: 6, repeats: 1 },
  { parties: 16, size: '100 MB', rounds: 6, repeats: 1 },
];

export default async function transport() {
  const rows = [];
  for (const { repeats, ...shape } of CASES) {
    const [bare, plain] = await alternate(repeats, [() => measure('bare', shape), () => measure('entente', shape)]);
    const secured = await measure('entente', { ...shape, tls: true });
    const time = ({ round }) => round.toFixed(round < 100 ? 2 : 0);
    rows.push({
      Parties: shape.parties,
      Model: shape.size,
      'Bare, ms': time(bare),
      'Entente, ms': time(plain),
      Ratio: (plain.round / bare.round).toFixed(2),
      'Server, MB': plain.peakMegabytes.toFixed(0),
      'With TLS, ms': time(secured),
      'With TLS, MB': secured.peakMegabytes.toFixed(0),
    });
  }
  printTable(rows);
}
