import { Accountant, DEFAULT_DELTA, type PrivacyUnit } from '#core';
import { readLedger, type LedgerEntry } from './ledger.js';

/** What a party's ledger says, without its keys. */
export interface PrivacyStatement {
  /** Over all runs together, at the smallest delta that any of them had. */
  readonly epsilon: number;
  readonly delta: number;
  readonly runs: readonly {
    readonly run: string;
    readonly job: string;
    readonly last_charged: string;
    readonly charges: number;
    readonly steps: number;
    readonly epsilon: number;
    readonly delta: number;
    /** Whom the guarantee is for. */
    readonly unit: PrivacyUnit;
  }[];
}

export async function readPrivacyStatement(stateFolder: string): Promise<PrivacyStatement> {
  const entries = await readLedger(stateFolder);
  const byRun = new Map(entries.map(({ run }) => [run, [] as LedgerEntry[]]));
  for (const entry of entries) byRun.get(entry.run)!.push(entry);
  const runs = Array.from(byRun.values(), (charges) => {
    const { run, job, time, delta, unit = 'row' } = charges.at(-1)!;
    const steps = charges.reduce((sum, charge) => sum + charge.steps, 0);
    const epsilon = new Accountant(charges).epsilon(delta);
    return { run, job, last_charged: time, charges: charges.length, steps, epsilon, delta, unit };
  });
  const delta = runs.length === 0 ? DEFAULT_DELTA : Math.min(...runs.map((run) => run.delta));
  return { epsilon: new Accountant(entries).epsilon(delta), delta, runs };
}
