import { rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { fileError, jsonDigest, JsonFormat, makeFolder, namesIn } from '#core';
import { requestSchema } from './request.js';

const FOLDER = 'consent';
const [GIVEN, WAITING] = ['.json', '.waiting.json'];

const recordSchema = z.object({
  /** The job that made the request, as a policy's `job_digests` names it. */
  job: z.string(),
  model_name: z.string().optional(),
  request: requestSchema,
  /** What it asked beyond the consent that the party had then. */
  excess: z.array(z.string()),
  /** Set if it holds for that run alone. */
  only_run: z.string().optional(),
});
const recordFile = new JsonFormat(1, recordSchema);

export type ConsentRecord = z.output<typeof recordSchema>;

/** Long enough that a server cannot make up a second request with the same id. */
export function consentId({ job, request, only_run: run }: ConsentRecord): string {
  return jsonDigest({ job, request, run }).slice(0, 32);
}

/**
 * `consent/` in a state folder: a file for each consent, and one for the request that waits. Approving renames that one,
 * so it needs no lock, keeps the file's owner, and fails if another request has taken its place.
 */
export class ConsentFolder {
  readonly path: string;

  constructor(stateFolder: string) {
    this.path = join(stateFolder, FOLDER);
  }

  givenIds(): Promise<string[]> {
    return this.#ids(GIVEN);
  }

  given(): Promise<ConsentRecord[]> {
    return this.#read(GIVEN);
  }

  async waiting(): Promise<ConsentRecord | undefined> {
    return (await this.#read(WAITING))[0];
  }

  give(record: ConsentRecord): Promise<void> {
    return this.#write(record, GIVEN);
  }

  /** Makes this the request that waits, or leaves none. */
  async setWaiting(record: ConsentRecord | undefined): Promise<void> {
    const others = (await this.#ids(WAITING)).filter((id) => id !== (record && consentId(record)));
    for (const id of others) await rm(this.#file(id, WAITING), { force: true });
    if (record) await this.#write(record, WAITING);
  }

  async approve(record: ConsentRecord): Promise<void> {
    const waiting = this.#file(consentId(record), WAITING);
    await rename(waiting, this.#file(consentId(record), GIVEN)).catch((error: unknown) => {
      throw fileError('folder', waiting, error);
    });
  }

  async #ids(suffix: string): Promise<string[]> {
    const names = await namesIn(this.path);
    return names.flatMap((name) =>
      /^[0-9a-f]{32}\./.test(name) && name.slice(32) === suffix ? name.slice(0, 32) : [],
    );
  }

  async #read(suffix: string): Promise<ConsentRecord[]> {
    const records: ConsentRecord[] = [];
    for (const id of await this.#ids(suffix)) {
      const record = await recordFile.read(this.#file(id, suffix));
      if (record) records.push(record);
    }
    return records;
  }

  async #write(record: ConsentRecord, suffix: string): Promise<void> {
    await makeFolder(this.path);
    await recordFile.write(this.#file(consentId(record), suffix), record);
  }

  #file(id: string, suffix: string): string {
    return join(this.path, id + suffix);
  }
}
