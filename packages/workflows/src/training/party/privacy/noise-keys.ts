import { createHmac, randomBytes } from 'node:crypto';
import { lockFolder, PRIVACY_KEY_BYTES } from '#core';
import { readLedger, rewriteLedger, type LedgerEntry } from './ledger.js';

/** For a state folder that others will see, as a simulation's is: what its noise keys follow from, in hex. */
export interface NoiseSecret {
  readonly secret: string;
  /** By task: the keys that were taken out of the ledger a moment ago. */
  readonly retired: Readonly<Record<string, string>>;
}

/** Where a party's noise keys come from, and what its ledger holds of them. */
export interface NoiseKeys {
  /** What the ledger calls a task. */
  nameOf(task: string): string;
  /** What a new charge stores. `first` is the run's first charge, if there has been one. */
  draw(charge: Pick<LedgerEntry, 'task' | 'noise'>, first: LedgerEntry | undefined): Pick<LedgerEntry, 'key'>;
  keyOf(entry: LedgerEntry): string | undefined;
  /** The key of a task that is paid for, but that the ledger does not know by name. */
  retired(task: string): string | undefined;
}

/** A run's keys follow from its first, so a ledger that was set back repeats a task with the noise that it had. */
export const STORED_KEYS: NoiseKeys = {
  nameOf: (task) => task,
  draw: (charge, first) => ({
    key: first?.key ? keyFor(first.key, charge) : randomBytes(PRIVACY_KEY_BYTES).toString('hex'),
  }),
  keyOf: ({ key }) => key,
  retired: () => undefined,
};

/** Under another secret a task has another name, so it is charged again and never gets new noise for free. */
export function derivedKeys({ secret, retired }: NoiseSecret): NoiseKeys {
  return {
    nameOf: (task) => keyedDigest(secret, 'task', task),
    draw: () => ({}),
    keyOf: (entry) => keyFor(secret, entry),
    retired: (task) => retired[task],
  };
}

/** One stream at two deviations would give the result away, so the noise multiplier counts too. */
function keyFor(secret: string, { task, noise }: Pick<LedgerEntry, 'task' | 'noise'>): string {
  return keyedDigest(secret, 'key', `${task} ${noise}`);
}

export function keyedDigest(secret: string, use: string, text: string): string {
  return createHmac('sha256', Buffer.from(secret, 'hex')).update(`${use} ${text}`).digest('hex');
}

/** Takes the keys out of a ledger and leaves its charges. Returns the last round's, which may be trained again. */
export async function retireNoiseKeys(stateFolder: string): Promise<NoiseSecret['retired']> {
  if (!(await readLedger(stateFolder)).some(({ key }) => key)) return {};
  const unlock = await lockFolder(stateFolder);
  try {
    const entries = await readLedger(stateFolder);
    // A task's digest covers the data, so it too could confirm a guess at a row.
    const unnamed = (): string => randomBytes(32).toString('hex');
    await rewriteLedger(
      stateFolder,
      entries.map(({ key, ...entry }) => (key ? { ...entry, task: unnamed() } : entry)),
    );
    const open = entries.filter(({ round }) => round === entries.at(-1)!.round);
    return Object.fromEntries(open.flatMap(({ task, key }) => (key ? [[task, key]] : [])));
  } finally {
    unlock();
  }
}
