import { EntenteError, isNetJob, jobForParty, parseSettings, partyName, quote, type CommonJob } from '#core';
import type { Pairs } from '../declare/flags.js';
import type { PartyOptions } from './messages.js';

export interface PartyListFlags {
  readonly party?: Pairs;
  readonly partyValidate?: Pairs;
  readonly dataFormat?: Pairs;
  /** Each key starts with a party's name and a colon. */
  readonly partyFormat?: Pairs;
  readonly data?: string;
  readonly parties?: number;
  readonly partition?: string;
}

/** A simulated party and where its rows come from. */
export interface SimulatedParty extends Pick<PartyOptions, 'data' | 'validate' | 'share' | 'format'> {
  readonly name: string;
}

const MOST_PARTIES = 10_000;

/** The parties' names, from the flags alone. */
export function partyNames({ party, data, parties }: PartyListFlags): string[] {
  if (party) return Object.keys(party).map((name) => parseSettings(partyName, name, `--party ${quote(name)}`, 'usage'));
  if (data === undefined || parties === undefined) {
    throw new EntenteError('usage', 'Give --party NAME=PATH for each party, or --data PATH with --parties N.');
  }
  if (parties > MOST_PARTIES) throw new EntenteError('usage', `--parties may be at most ${MOST_PARTIES}. Lower it.`);
  return Array.from({ length: parties }, (_, i) => `party-${String(i + 1).padStart(String(parties).length, '0')}`);
}

export async function simulatedParties(flags: PartyListFlags, seed: number): Promise<SimulatedParty[]> {
  const names = partyNames(flags);
  const validation = new Map(Object.entries(flags.partyValidate ?? {}));
  const unknown = [...validation.keys()].find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw new EntenteError('usage', `--party-validate: ${quote(unknown)} is not a party. Check the name.`);
  const formats = new Map<string, Pairs>();
  for (const [given, value] of Object.entries(flags.partyFormat ?? {})) {
    const [, name = '', key = ''] = /^([^:]+):(.+)$/s.exec(given) ?? [];
    if (!names.includes(name)) {
      throw new EntenteError(
        'usage',
        `--party-format: ${quote(given)} does not start with a party. Give NAME:KEY=VALUE.`,
      );
    }
    formats.set(name, { ...(formats.get(name) ?? flags.dataFormat), [key]: value });
  }
  const { parsePartition } = await import('#data');
  const partition = flags.party ? undefined : parsePartition(flags.partition ?? 'iid');
  return names.map((name, index) => ({
    name,
    data: flags.party?.[name] ?? flags.data!,
    validate: validation.get(name),
    format: formats.get(name) ?? flags.dataFormat,
    share: partition && { partition, parties: names.length, index, seed },
  }));
}

/** Whether a party needs workers. A plugin's trainer may be built on `openPipeline`, and then has `cuts`. */
export function needsWorkers(job: CommonJob, party: string): boolean {
  if (!isNetJob(job)) return false;
  const { name, cuts } = jobForParty(job, party).trainer;
  return name === 'pipeline' || cuts !== undefined;
}
