import { readFile } from 'node:fs/promises';
import { setTimeout } from 'node:timers/promises';
import { messageOf, readSettingsFile, type Logger } from '#core';
import { LOOK_EVERY_MS } from './consent/consent.js';
import { ConsentFolder } from './consent/folder.js';
import type { WorkflowHost } from './host.js';
import type { Party } from './party.js';
import type { CommonPolicy } from './policy.js';

type Sources = Pick<Party['options'], 'policy' | 'policyFile' | 'state' | 'signal' | 'simulated'> &
  Pick<WorkflowHost, 'parsePolicy'>;

/** The keys of `policy` go before those of `policyFile`. */
export async function currentPolicy({ policy = {}, policyFile, parsePolicy }: Sources): Promise<CommonPolicy> {
  const given = Object.entries(parsePolicy(policy)).filter(([, value]: [string, unknown]) => value !== undefined);
  const file = policyFile === undefined ? undefined : await readSettingsFile(policyFile);
  return { ...file?.within(() => parsePolicy(file.value)), ...Object.fromEntries(given) };
}

/** Runs `work` under the party's policy. It is stopped, and begun again, when the file changes or a consent is deleted. */
export async function underPolicy<T>(
  sources: Sources,
  log: Logger,
  work: (rules: Pick<Party, 'policy' | 'consents'>, signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const stop = sources.signal ?? new AbortController().signal;
  // A simulation has neither a file nor consents, and its many parties would all be looking.
  if (sources.simulated) return work({ policy: await currentPolicy(sources), consents: new Set() }, stop);
  for (;;) {
    const outdated = new AbortController();
    const signal = AbortSignal.any([stop, outdated.signal]);
    const consents = new Set<string>();
    const watching = untilChanged(sources, { text: await textOf(sources), consents }, signal).then(
      (change) => {
        log.info(`${change}, so the party considers the server's job again.`, { event: 'policy_changed' });
        outdated.abort();
      },
      () => undefined,
    );
    try {
      const policy = await currentPolicy(sources).catch(async (error: unknown) => {
        // The edit may have been meant to forbid something, so the earlier policy does not stand in.
        log.error(`${messageOf(error)}\nThe party does no work until its policy is mended.`);
        await watching;
        throw error;
      });
      return await work({ policy, consents }, signal);
    } catch (error) {
      if (!outdated.signal.aborted || stop.aborted) throw error;
    } finally {
      outdated.abort();
    }
  }
}

async function textOf({ policyFile }: Sources): Promise<string | undefined> {
  return policyFile === undefined ? '' : readFile(policyFile, 'latin1').catch(() => undefined);
}

async function untilChanged(
  sources: Sources,
  { text, consents }: { text: string | undefined; consents: ReadonlySet<string> },
  signal: AbortSignal,
): Promise<string> {
  const folder = new ConsentFolder(sources.state);
  for (;;) {
    await setTimeout(LOOK_EVERY_MS, undefined, { signal });
    // Taken first, since one that is given during the look is not gone.
    const held = [...consents];
    const [now, given] = [await textOf(sources), await folder.givenIds().catch((): string[] => [])];
    signal.throwIfAborted();
    if (now !== text) return 'The policy has changed';
    if (held.some((id) => !given.includes(id))) return 'A consent has been withdrawn';
  }
}
