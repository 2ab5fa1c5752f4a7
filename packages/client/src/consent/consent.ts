import { stat } from 'node:fs/promises';
import { setTimeout } from 'node:timers/promises';
import { commandLine, EntenteError, jobDigest, jsonDigest, messageOf, type CommonJob } from '#core';
import type { Party } from '../party.js';
import { namesJob } from '../policy.js';
import type { ConsentRules } from './disclosure.js';
import type { EarlierRun } from './earlier-run.js';
import { consentByStarting, excessOf } from './excess.js';
import { ConsentFolder, consentId, type ConsentRecord } from './folder.js';
import type { ConsentRequest } from './request.js';
import { describeRequest, describeWaiting } from './summary.js';

/** How often a party looks for an approval or a changed policy. File events are lost on mounted volumes. */
export const LOOK_EVERY_MS = 250;

export interface Wait {
  /** Called once the party is waiting for a person. */
  readonly waiting: () => void;
  readonly signal: AbortSignal;
}

/** One offer that the party is deciding on. */
export interface Decision extends Wait {
  readonly job: CommonJob;
  readonly rules: ConsentRules;
  readonly runId: string;
  readonly earlier: EarlierRun | undefined;
}

/** Returns once the request is within the party's consent: `waited` if that took so long that the data may be stale. */
export async function obtainConsent(
  party: Party,
  request: ConsentRequest,
  decision: Decision,
): Promise<'waited' | 'given'> {
  const { state, policy, options, log } = party;
  const { job, rules, runId } = decision;
  const folder = new ConsentFolder(state.path);
  const asked = { job: jobDigest(job), model_name: job.model_name, request, excess: [] };
  await decision.earlier?.saveConsent(request, rules);
  const given = await folder.given();
  const consents = given.filter(({ only_run: run = runId }) => run === runId).map((record) => record.request);
  // Only the first start consents, or a server could get any job by waiting for a restart.
  const isFirst = !state.hasConsented && given.every(({ only_run: run }) => run !== undefined);
  const byStarting = isFirst ? [consentByStarting(request, rules)] : [];
  const isNamed = namesJob(policy, job);
  const excess = isNamed ? [] : excessOf(request, [...consents, ...byStarting], { policy, rules });
  const asksFirst = isFirst && options.approve !== undefined && !isNamed && consents.length === 0;

  let outcome: 'waited' | 'given' = 'given';
  if (excess.length > 0 || asksFirst) outcome = await awaitApproval(party, { ...asked, excess }, decision);
  else if (byStarting[0]) {
    await folder.give({ ...asked, request: byStarting[0] });
    const fields = { event: 'consented', run: runId, job: asked.job };
    log.info(`Starting this client consents to its first job.\n${describeRequest(request, rules)}`, fields);
  }
  await folder.setWaiting(undefined);
  await state.noteConsent();
  for (const id of await folder.givenIds()) party.consents.add(id);
  return outcome;
}

async function awaitApproval(party: Party, record: ConsentRecord, decision: Decision): Promise<'waited' | 'given'> {
  const { state, options, log } = party;
  const folder = new ConsentFolder(state.path);
  const id = consentId(record);
  const fields = { run: decision.runId, job: record.job };
  const summary = describeWaiting(record, decision.rules);
  await folder.setWaiting(record);

  const settled = new AbortController();
  const signal = AbortSignal.any([decision.signal, settled.signal]);
  let isAnswered = false;
  const approvedElsewhere = async (): Promise<'waited'> => {
    // Whoever is asked has a moment to answer before the server hears of it.
    if (options.approve) await setTimeout(LOOK_EVERY_MS, undefined, { signal });
    else {
      const command = commandLine('approve', '--state', options.state, '--request', id);
      const message = `${summary}\nNothing leaves this party for this job until it is approved, or the policy allows it. To approve it: ${command}`;
      log.warn(message, { event: 'awaiting_approval', request: id, ...fields });
    }
    if (!isAnswered) decision.waiting();
    while (!(await folder.givenIds()).includes(id)) await setTimeout(LOOK_EVERY_MS, undefined, { signal });
    return 'waited';
  };
  const approvedHere = async (approve: NonNullable<typeof options.approve>): Promise<'given'> => {
    const agreed = await approve(summary, signal);
    isAnswered = true;
    signal.throwIfAborted();
    await (agreed ? folder.give(record) : folder.setWaiting(undefined));
    if (agreed) return 'given';
    throw new EntenteError(
      'policy',
      "The party's operator has declined this job. Start the client again to reconsider.",
    );
  };
  try {
    const outcome = await Promise.race([
      approvedElsewhere(),
      ...(options.approve ? [approvedHere(options.approve)] : []),
    ]);
    log.info(`The job is approved. Its consent is ${id}.`, { event: 'consented', ...fields });
    return outcome;
  } finally {
    settled.abort();
  }
}

/**
 * Whether its data fits a job says something of that data, which a server could use to question a party that stays up.
 * So a fault under a job without consent looks like any wait for approval. Returns once the data has changed.
 */
export async function concealFault(party: Party, fault: unknown, decision: Decision): Promise<undefined> {
  const { state, policy, options, log } = party;
  const { job, signal } = decision;
  if (!options.follow || !state.hasConsented || namesJob(policy, job)) throw fault;
  const folder = new ConsentFolder(state.path);
  const dataset = jsonDigest(job.dataset);
  if ((await folder.given()).some(({ request }) => request.dataset === dataset)) throw fault;

  const changedAt = async (): Promise<string> =>
    String(await Promise.all(party.dataPaths.map(async (path) => (await stat(path).catch(() => undefined))?.ctimeMs)));
  const before = await changedAt();
  await folder.setWaiting(undefined);
  log.warn(`${messageOf(fault)}\nThe server is told only that this party has not approved the job.`);
  decision.waiting();
  while ((await changedAt()) === before) await setTimeout(LOOK_EVERY_MS, undefined, { signal });
}
