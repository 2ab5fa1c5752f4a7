// Ten LeNet parties with 6,000 images each: the gain from a second core, and a party's memory. Linux only.
import { readFileSync } from 'node:fs';
import { simulateLeNet } from './fashion-mnist.js';
import { inScratch, median, printTable } from './support.js';

const trainer = { local_epochs: 1 };

async function secondsPerRound(cores) {
  const prefix = ['taskset', '--cpu-list', cores];
  const rounds = await inScratch((folder) => simulateLeNet(folder, { changes: { rounds: 5, trainer }, prefix }));
  return rounds.slice(1).map(({ seconds }) => seconds);
}

/** The largest of a field of /proc/PID/status over the simulation's party processes. */
function largestMegabytes(pid, field) {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').trim().split(' ');
  const kibibytes = (child) =>
    Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${child}/status`, 'utf8'))[1]);
  return ((Math.max(...children.map(kibibytes)) * 1024) / 1e6).toFixed(0);
}

export default async function simulation() {
  const [one, two] = [[], []];
  for (let repeat = 0; repeat < 2; repeat++) {
    one.push(...(await secondsPerRound('0')));
    two.push(...(await secondsPerRound('0,1')));
  }
  const [slow, fast] = [median(one), median(two)];
  printTable([{ 'One core, s': slow.toFixed(2), 'Two cores, s': fast.toFixed(2), Ratio: (slow / fast).toFixed(2) }]);

  const rows = [];
  const onRound = ({ round }, pid) => {
    if (round % 10 !== 0 && round !== 2) return;
    rows.push({
      Round: round,
      'Party now, MB': largestMegabytes(pid, 'VmRSS'),
      'Party at most, MB': largestMegabytes(pid, 'VmHWM'),
    });
  };
  await inScratch((folder) => simulateLeNet(folder, { changes: { rounds: 41, trainer }, onRound }));
  printTable(rows);
}
