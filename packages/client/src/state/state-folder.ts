import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { claimFolder, EntenteError, quote } from '#core';
import { PARTY_FILE, partyFile, partyRunFolder } from '#protocol';
import { ClientRunFolder } from './run-folder.js';

type PartyRecord = NonNullable<Awaited<ReturnType<typeof partyFile.read>>>;

/** A party's state folder: its identity, and one subfolder for each run. */
export class StateFolder {
  private constructor(
    readonly path: string,
    private record: PartyRecord,
    readonly close: () => void,
  ) {}

  static async open(path: string): Promise<StateFolder> {
    const unlock = await claimFolder(path, { marker: PARTY_FILE, noun: "a party's state folder" });
    try {
      const saved = await partyFile.read(join(path, PARTY_FILE));
      const folder = new StateFolder(path, saved ?? { id: randomBytes(16).toString('hex') }, unlock);
      if (!saved) await folder.#save({});
      return folder;
    } catch (error) {
      unlock();
      throw error;
    }
  }

  get id(): string {
    return this.record.id;
  }

  /** Whether the party has ever consented to a job. Deleting its consents does not undo that. */
  get hasConsented(): boolean {
    return this.record.has_consented === true;
  }

  async noteConsent(): Promise<void> {
    if (!this.hasConsented) await this.#save({ has_consented: true });
  }

  /** The name is bound only once the party has worked, so that a mistyped one can be corrected. */
  checkOwner(party: string): void {
    const { name = party } = this.record;
    if (name === party) return;
    const message = `${this.path} is the state folder of ${quote(name)}, not of ${quote(party)}. Give each party its own --state.`;
    throw new EntenteError('folder', message);
  }

  run(runId: string): Promise<ClientRunFolder> {
    return ClientRunFolder.open(partyRunFolder(this.path, runId));
  }

  async latestRun(): Promise<ClientRunFolder | undefined> {
    return this.record.latest_run === undefined ? undefined : this.run(this.record.latest_run);
  }

  async noteWork(party: string, runId: string): Promise<void> {
    if (this.record.latest_run !== runId) await this.#save({ name: party, latest_run: runId });
  }

  async #save(change: Partial<PartyRecord>): Promise<void> {
    const record = { ...this.record, ...change };
    await partyFile.write(join(this.path, PARTY_FILE), record);
    this.record = record;
  }
}
