import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { claimFolder, JsonFormat, OWNER_ONLY_FILE, removeTempFiles, SerialQueue, type Logger } from '#core';
import {
  authorityCertificate,
  credentialDigest,
  DAY_MS,
  invitePath,
  INVITES,
  issueCertificate,
  keyFingerprint,
  keyText,
  newKey,
  pendingInviteSchema,
  readInvite,
  readSavedKey,
  saveNewKey,
  WORKER_HOST,
  writeInvite,
  writeNewInvite,
  type Address,
  type Authority,
} from '#protocol';

const ROSTER_FILE = 'worker.json';
const KEY_FILE = 'ca.key';
const INVITE_MS = 7 * DAY_MS;
const LIFETIME_MS = 20 * 365 * DAY_MS;

const memberSchema = z.object({
  party: z.string(),
  /** The fingerprint of the key that has enrolled. */
  key: z.string().optional(),
  invite: pendingInviteSchema.optional(),
});
type Member = z.output<typeof memberSchema>;
const rosterFile = new JsonFormat(1, z.object({ members: z.array(memberSchema) }));

/** Who may use a worker with mutual TLS. */
export interface RosterOptions {
  /** The worker's folder: its key, who has enrolled, and the invites. */
  readonly state: string;
  /** Who may use the worker. Anyone else who has enrolled is shut out while not listed. */
  readonly parties: readonly string[];
  /** Those of them whose key is void, and who get a new invite. */
  readonly reinvite?: readonly string[] | undefined;
}

export type Admission = { readonly party: string } | { readonly refusal: string };

/**
 * Whom a worker serves. The worker is its own certificate authority, which its invites name. An invite enrols one key,
 * whose holder TLS then proves at each connection, so no private key ever travels.
 *
 * Unlike a federation, it certifies no party: only its holder reads this list, and nobody else has to verify a party's
 * signature. So it needs no renewals, no record of former keys, and no register that another process may change.
 */
export class WorkerRoster {
  /** The invite files of the parties that have yet to enrol. */
  readonly invites = new Map<string, string>();
  readonly #admissions = new SerialQueue();

  private constructor(
    private readonly options: RosterOptions,
    private readonly authority: Authority,
    private members: readonly Member[],
    private readonly log: Logger,
    readonly close: () => void,
  ) {}

  /** `address` is what the invites say. */
  static async open(options: RosterOptions, address: Address, log: Logger): Promise<WorkerRoster> {
    const { state } = options;
    const unlock = await claimFolder(state, {
      marker: ROSTER_FILE,
      noun: "a worker's folder",
    });
    try {
      const stored = await rosterFile.read(join(state, ROSTER_FILE));
      const savedKey = await readSavedKey(join(state, KEY_FILE));
      // Nobody trusts a new key, so all need a new invite, even if a kill comes right after the key is saved.
      const members = savedKey && stored?.members;
      if (!members) await rosterFile.write(join(state, ROSTER_FILE), { members: [] }, { mode: OWNER_ONLY_FILE });
      const key = savedKey ?? (await saveNewKey(join(state, KEY_FILE)));
      // The same name and key make the same authority, so its certificate need not be kept.
      const name = `Entente worker ${keyFingerprint(key).slice(0, 16)}`;
      const certificate = await authorityCertificate({ name, key, lifetimeMs: LIFETIME_MS });
      const roster = new WorkerRoster(options, { key, certificate }, members ?? [], log, unlock);
      await removeTempFiles(join(state, INVITES));
      for (const party of options.parties) await roster.#invite(party, address);
      return roster;
    } catch (error) {
      unlock();
      throw error;
    }
  }

  /** For TLS. The key lives only in memory. */
  async identity(): Promise<{ key: string; cert: string }> {
    const subject = { name: 'Entente worker', key: newKey(), hosts: [WORKER_HOST], lifetimeMs: LIFETIME_MS };
    return { key: keyText(subject.key), cert: (await issueCertificate(this.authority, subject)).toString() };
  }

  /** Decides on a caller whose key TLS has proved, and enrols it if it brings an unused invite. One at a time. */
  admit(key: string, credential: string): Promise<Admission> {
    return this.#admissions.run(() => this.#admit(key, credentialDigest(credential)));
  }

  async #admit(key: string, digest: string): Promise<Admission> {
    const listed = this.members.filter(({ party }) => this.options.parties.includes(party));
    const known = listed.find((member) => member.key === key);
    if (known) return { party: known.party };
    const { party, invite } = listed.find((member) => member.invite?.digest === digest) ?? {};
    if (party === undefined || !invite) {
      const advice =
        'Give the --state that enrolled with it, or start the worker with this party under --party and --reinvite.';
      return { refusal: `Its invite has been used by another key, replaced or withdrawn. ${advice}` };
    }
    if (Date.now() > Date.parse(invite.expires))
      return {
        refusal: `Its invite expired on ${invite.expires}. The worker writes a new one when it is started again.`,
      };
    await this.#save({ party, key });
    // The file stays, with its credential spent: the party needs the address and the authority in it at every start.
    this.invites.delete(party);
    this.log.info(`${party} has enrolled, with the key ${key}.`);
    return { party };
  }

  async #invite(party: string, server: Address): Promise<void> {
    const member = this.options.reinvite?.includes(party) ? undefined : this.members.find((one) => one.party === party);
    if (member?.key !== undefined) return;
    const path = invitePath(this.options.state, party);
    const pending = member?.invite && Date.now() < Date.parse(member.invite.expires) ? member.invite : undefined;
    if (pending && !existsSync(path)) {
      this.log.info(`The invite for ${party} is still good, but no longer in ${path}. --reinvite replaces it.`);
      return;
    }
    this.invites.set(party, path);
    const kept = await readInvite(path, 'worker').catch(() => undefined);
    if (kept && pending?.digest === credentialDigest(kept.credential)) {
      // The address may have been corrected. A copy that has been sent stays valid.
      await writeInvite(path, { ...kept, server }, 'worker');
      return;
    }
    const terms = { party, server, authority: this.authority.certificate, lifetimeMs: INVITE_MS };
    await this.#save({ party, invite: await writeNewInvite(path, terms, 'worker') });
  }

  async #save(member: Member): Promise<void> {
    const members = [...this.members.filter(({ party }) => party !== member.party), member];
    await rosterFile.write(join(this.options.state, ROSTER_FILE), { members }, { mode: OWNER_ONLY_FILE });
    this.members = members;
  }
}
