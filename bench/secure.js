// The cost of secure aggregation: in a real round, and by itself as the parties grow.
import { simulateLeNet } from './fashion-mnist.js';
import { measure } from './federation/measure.js';
import { inScratch, median, printTable } from './support.js';

async function leNetRounds(secure) {
  const changes = { rounds: 9, trainer: { local_epochs: 1 }, secure_aggregation: secure };
  const rounds = await inScratch((folder) => simulateLeNet(folder, { changes }));
  return rounds.slice(2).map(({ seconds }) => seconds);
}

export default async function secure() {
  const [plain, masked] = [[], []];
  for (let repeat = 0; repeat < 2; repeat++) {
    plain.push(...(await leNetRounds(false)));
    masked.push(...(await leNetRounds(true)));
  }
  const [without, within] = [median(plain), median(masked)];
  printTable([
    { 'Plain, s': without.toFixed(3), 'Secure, s': within.toFixed(3), Ratio: (within / without).toFixed(2) },
  ]);

  const rows = [];
  for (const [parties, rounds] of [
    [10, 6],
    [30, 4],
    [100, 2],
  ]) {
    const shape = { parties, rounds, size: '4 MB', tls: true };
    const [open, hidden] = [
      await measure('entente', shape),
      await measure('entente', { ...shape, job: { secure_aggregation: true } }),
    ];
    rows.push({
      Parties: parties,
      'Plain, s': (open.round / 1000).toFixed(2),
      'Secure, s': (hidden.round / 1000).toFixed(2),
      Ratio: (hidden.round / open.round).toFixed(1),
      'Secure, s for each party': (hidden.round / 1000 / parties).toFixed(3),
      'Server, MB': hidden.peakMegabytes.toFixed(0),
    });
  }
  printTable(rows);
}
