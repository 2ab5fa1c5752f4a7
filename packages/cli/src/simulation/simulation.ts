import { existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { EntenteError, isNetJob, loggerFrom, namesIn, placed, type CommonJob, type Job, type Logger } from '#core';
import { writeReport } from '#dashboard';
import { PARTY_FILE } from '#protocol';
import {
  hostJob,
  keyedDigest,
  retireNoiseKeys,
  type NoiseSecret,
  type RunResult,
  type ServerOptions,
  type WorkflowResult,
} from '#workflows';
import type { PartySettings } from '../party-flags.js';
import { noiseSecret } from './noise-secret.js';
import type { SimulatedParty } from './parties.js';
import type { PartyPool } from './party-pool.js';

const PARTY_FOLDERS = 'parties';

export interface Simulation<J extends CommonJob = CommonJob> extends Pick<
  ServerOptions,
  'out' | 'validate' | 'metrics' | 'plugins' | 'trackers' | 'trackerWait'
> {
  readonly job: J;
  readonly inJob: <T>(action: () => T) => T;
  readonly members: readonly SimulatedParty[];
  readonly settings: PartySettings;
  readonly pool: PartyPool;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/** Runs the real server here, and the real clients in the pool, over loopback. */
export function simulate(simulation: Simulation<Job>): Promise<RunResult>;
export function simulate(simulation: Simulation): Promise<RunResult | WorkflowResult>;
export async function simulate(simulation: Simulation): Promise<RunResult | WorkflowResult> {
  const { members, settings, pool, out, log, inJob } = simulation;
  const job = { ...simulation.job, parties: members.map(({ name }) => name) };
  const halt = new AbortController();
  const told = new EntenteError('stopped', 'The simulation was told to stop. Run the same command again to resume.');
  const stop = (): void => halt.abort(told);
  if (simulation.signal.aborted) stop();
  simulation.signal.addEventListener('abort', stop);
  const server = await hostJob(
    {
      ...simulation,
      job,
      format: settings.format,
      device: settings.device,
      threads: settings.threads,
      listen: '127.0.0.1:0',
      security: { insecure: true },
      signal: halt.signal,
      // A party's own message says more, and is the one that is shown.
      log: loggerFrom((level, message, fields) => {
        if (!['declined', 'refused', 'left', 'listening', 'unsigned'].includes(String(fields?.event)))
          log[level](message, fields);
      }),
    },
    { simulated: true, dealt: members.every(({ share }) => share), inJob, writeReport },
  );
  const secrets = isNetJob(job) && job.privacy ? noiseSecrets(out, log) : undefined;
  let firstFailure: unknown;
  const parties = members.map(async ({ name, ...rows }) => {
    const target = { server: server.address, name, insecure: true } as const;
    const folders = { state: join(out, PARTY_FOLDERS, name), earlierState: earlierState(job, name) };
    const own = loggerFrom((level, message) => log[level](`${name}: ${message}`, { party: name }));
    const play = async (): Promise<void> =>
      pool.run(job, { ...settings, ...rows, ...folders, target, noiseSecret: (await secrets)?.(name) }, own);
    await play().catch((error: unknown) => {
      // Nobody is there to mend a party and start it again, so its failure ends the run.
      firstFailure ??= placed(name, error);
      const isResumable = error instanceof EntenteError && ['disk', 'stopped'].includes(error.code);
      halt.abort(
        new EntenteError(
          isResumable ? 'stopped' : 'failed',
          `The party ${name} could not go on. The command's error says why.`,
        ),
      );
    });
  });
  const result = await server.finished
    .catch((error: unknown) => {
      throw error !== told && error === halt.signal.reason ? firstFailure : error;
    })
    .finally(() => simulation.signal.removeEventListener('abort', stop));
  await Promise.all(parties);
  return result;
}

/** Gives each party what its noise keys follow from, once no ledger in the run folder holds any. */
async function noiseSecrets(out: string, log: Logger): Promise<(party: string) => NoiseSecret> {
  const retired = new Map<string, NoiseSecret['retired']>();
  for (const party of await namesIn(join(out, PARTY_FOLDERS))) {
    if (existsSync(join(out, PARTY_FOLDERS, party, PARTY_FILE)))
      retired.set(party, await retireNoiseKeys(join(out, PARTY_FOLDERS, party)));
  }
  if ([...retired.values()].some((keys) => Object.keys(keys).length > 0)) {
    log.warn(`The ledgers in ${out} held noise keys, which are removed. Any copy made before still has them.`);
  }
  const secret = await noiseSecret(out, log);
  // Two parties with the same rows have the same tasks, and must not have the same noise.
  return (party) => ({ secret: keyedDigest(secret, 'party', party), retired: retired.get(party) ?? {} });
}

/** Where a party's state lies if the job warm-starts from another simulation's run folder, or a checkpoint in it. */
function earlierState(job: CommonJob, party: string): string | undefined {
  const path = isNetJob(job) ? (job.search?.warm_start ?? job.initial_weights) : undefined;
  if (path === undefined) return undefined;
  const isFolder = statSync(path, { throwIfNoEntry: false })?.isDirectory();
  return join(isFolder ? path : dirname(dirname(path)), PARTY_FOLDERS, party);
}
