import { dirname, join } from 'node:path';
import { z } from 'zod';
import {
  appendLine,
  counted,
  EntenteError,
  JsonFormat,
  OWNER_ONLY_FILE,
  PRIVACY_UNITS,
  readLines,
  wholeLines,
  writeAtomic,
} from '#core';

const LEDGER_FILE = 'privacy-ledger.jsonl';
const FORMAT_VERSION = 2;

/** How many charges there have been. Without it, a ledger that was lost or cut short would look like a smaller one. */
const COUNT_FILE = 'privacy-charges.json';
const countFile = new JsonFormat(1, z.object({ charges: z.int() }));

const hex = z.string().regex(/^[0-9a-f]{64}$/);
const entrySchema = z.object({
  /** The line's number, so that a missing line shows. */
  number: z.int(),
  time: z.string(),
  run: z.string(),
  job: hex,
  round: z.int(),
  rate: z.number().positive().max(1),
  noise: z.number().positive(),
  steps: z.int().min(0),
  delta: z.number().positive().lt(1),
  /** Absent in version 1, whose charges are all for rows. */
  unit: z.enum(PRIVACY_UNITS).optional(),
  /** A digest of everything that the result depends on, but for the key. */
  task: hex,
  /** Whoever has it can take the noise off. A simulation's ledgers have none. */
  key: hex.optional(),
});
const entryFormat = new JsonFormat(FORMAT_VERSION, entrySchema);

/** One charge: some steps of DP-SGD on the party's rows. */
export type LedgerEntry = z.output<typeof entrySchema>;

/** Every charge that a party has ever made, in its state folder. A charge is never changed or removed. */
export class Ledger {
  private constructor(
    readonly path: string,
    private readonly saved: LedgerEntry[],
  ) {}

  /** Call it only under the folder's lock. A line that a crash tore is dropped: its key was never used. */
  static async open(stateFolder: string): Promise<Ledger> {
    const path = join(stateFolder, LEDGER_FILE);
    const entries = parseEntries(await wholeLines(path), path);
    const { charges = 0 } = (await countFile.read(join(stateFolder, COUNT_FILE))) ?? {};
    if (entries.length >= charges) return new Ledger(path, entries);
    const message = `${path} has ${entries.length} of this party's ${counted(charges, 'charge')}. Restore the ledger from a copy.`;
    throw new EntenteError('folder', message);
  }

  get entries(): readonly LedgerEntry[] {
    return this.saved;
  }

  /** Returns once the entry is on the disk. */
  async append(charge: Omit<LedgerEntry, 'number' | 'time'>): Promise<void> {
    const entry = { number: this.saved.length + 1, time: new Date().toISOString(), ...charge };
    await appendLine(this.path, lineOf(entry), {
      mode: OWNER_ONLY_FILE,
    });
    this.saved.push(entry);
    await countFile.write(join(dirname(this.path), COUNT_FILE), { charges: entry.number });
  }
}

/** The entries as they stand. It changes nothing, so the party can be running. */
export async function readLedger(stateFolder: string): Promise<LedgerEntry[]> {
  const path = join(stateFolder, LEDGER_FILE);
  return parseEntries(await readLines(path), path);
}

/** Call it only under the folder's lock, and with the same charges. */
export function rewriteLedger(stateFolder: string, entries: readonly LedgerEntry[]): Promise<void> {
  return writeAtomic(join(stateFolder, LEDGER_FILE), entries.map((entry) => `${lineOf(entry)}\n`).join(''));
}

function lineOf(entry: LedgerEntry): string {
  return JSON.stringify({ format_version: FORMAT_VERSION, ...entry });
}

function parseEntries(lines: readonly string[], path: string): LedgerEntry[] {
  return lines.map((line, index) => {
    const entry = entryFormat.parse(line, `${path}, line ${index + 1},`);
    if (entry.number === index + 1) return entry;
    const message = `${path} has charge ${entry.number} on line ${index + 1}, so lines were removed or moved. Restore it from a copy.`;
    throw new EntenteError('folder', message);
  });
}
