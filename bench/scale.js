// Many parties, a very large model, and many rounds.
import { measure } from './federation/measure.js';
import { printTable } from './support.js';

const CASES = [
  ...[125, 250, 500, 1000].map((parties) => ({ parties, size: '4 kB', rounds: 30 })),
  { parties: 2, size: '1 GB', rounds: 3 },
];

export default async function scale() {
  const rows = [];
  for (const shape of CASES) {
    const [bare, entente] = [await measure('bare', shape), await measure('entente', shape)];
    rows.push({
      Parties: shape.parties,
      Model: shape.size,
      'Round, ms': entente.round.toFixed(0),
      'For each party, ms': (entente.round / shape.parties).toFixed(3),
      'Times the bare exchange': (entente.round / bare.round).toFixed(2),
      'Server, MB': entente.peakMegabytes.toFixed(0),
    });
  }
  printTable(rows);

  const { samples } = await measure('entente', { parties: 10, size: '4 kB', rounds: 2000 });
  const shown = samples.filter(({ round }) => round % 400 === 0);
  printTable(
    shown.map(({ round, megabytes, files }) => ({
      Round: round,
      'Server, MB': megabytes.toFixed(0),
      'Open files': files,
    })),
  );
}
