import { formatMeasure, formatMeasures, listOf, printable } from '#core';
import { readStatus, type RunStatus } from '#server';
import type { Context } from '../context.js';

export async function run(
  [folder]: readonly string[],
  { json }: { json?: boolean },
  { print }: Context,
): Promise<void> {
  const status = await readStatus(folder!);
  print(json ? JSON.stringify(status, null, 2) : describe(status));
}

function describe(run: RunStatus): string {
  const { status, reason, round, rounds, last, stage, parties = [], waiting_for: awaited = [] } = run;
  const names = (connected: boolean): string =>
    listOf(parties.filter((party) => party.connected === connected).map(({ name }) => name));
  const live = status === 'running';
  const lines = {
    Status:
      status === 'interrupted' ? 'interrupted: the server is not running. The same command resumes the run.' : status,
    Reason: reason,
    Rounds: round === undefined ? undefined : `${round} of ${rounds!} finished`,
    'Train loss': last && formatMeasure(last.train_loss),
    Validation: last?.validation && formatMeasures(last.validation),
    Now: live && stage && `${stage}, waiting for ${listOf(awaited)}`,
    Connected: live && names(true),
    Absent: live && names(false),
    'Job digest': run.job_digest,
  };
  return Object.entries(lines)
    .flatMap(([label, text]) => (text ? `${label.padEnd(12)}${printable(text)}` : []))
    .join('\n');
}
