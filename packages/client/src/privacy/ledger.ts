import { open, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { counted, EntenteError, fileError, JsonFormat, systemCode, wholeLines, writeAll } from '#core';

const LEDGER_FILE = 'privacy-ledger.jsonl';
const FORMAT_VERSION = 1;

/** How many charges there have been. Without it, a ledger that was lost or cut short would look like a smaller one. */
const COUNT_FILE = 'privacy-charges.json';
const countFile = new JsonFormat(FORMAT_VERSION, z.object({ charges: z.int() }));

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
  /** A digest of everything that the result depends on, but for the key. */
  task: hex,
  /** Whoever has it can take the noise off. */
  key: hex,
});
const entryFormat = new JsonFormat(FORMAT_VERSION, entrySchema);

/** One charge: some steps of DP-SGD on the party's rows. */
export type LedgerEntry = z.output<typeof entrySchema>;

/** Every charge that a party has ever made, in its state folder. An entry is never changed or removed. */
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
    try {
      const file = await open(this.path, 'a');
      try {
        await file.chmod(0o600);
        await writeAll(file.fd, Buffer.from(`${JSON.stringify({ format_version: FORMAT_VERSION, ...entry })}\n`));
        await file.datasync();
      } finally {
        await file.close();
      }
    } catch (error) {
      throw fileError('folder', this.path, error);
    }
    this.saved.push(entry);
    await countFile.write(join(dirname(this.path), COUNT_FILE), { charges: entry.number });
  }
}

/** The entries as they stand. It changes nothing, so the party can be running. */
export async function readLedger(stateFolder: string): Promise<LedgerEntry[]> {
  const path = join(stateFolder, LEDGER_FILE);
  const text = await readFile(path, 'utf8').catch((error: unknown) => {
    if (systemCode(error) === 'ENOENT') return '';
    throw fileError('folder', path, error);
  });
  return parseEntries(text.split('\n').slice(0, -1), path);
}

function parseEntries(lines: readonly string[], path: string): LedgerEntry[] {
  return lines.map((line, index) => {
    const entry = entryFormat.parse(line, `${path}, line ${index + 1},`);
    if (entry.number === index + 1) return entry;
    const message = `${path} has charge ${entry.number} on line ${index + 1}, so lines were removed or moved. Restore it from a copy.`;
    throw new EntenteError('folder', message);
  });
}
