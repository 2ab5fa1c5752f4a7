import {
  checkColumns,
  checkJob,
  concealFault,
  EarlierRun,
  limitsOf,
  obtainConsent,
  requestOf,
  UNSIGNED,
  type Decision,
  type Party,
  type Wait,
} from '#client';
import {
  EntenteError,
  expandSearch,
  identityDigest,
  jobDigest,
  jobForParty,
  parseJob,
  within,
  type Configuration,
  type Job,
} from '#core';
import { openData, type DataSource, type OpenRequest } from '#data';
import { decodeJsonObject, decodeSchema, runIdSchema, type wire } from '#protocol';
import { checkCombination, checkDefines, labelUse } from '#trainers';
import { checkNewcomer } from '../../schema/party/comparison.js';
import { Budget } from './privacy/budget.js';
import { concealFingerprints } from './privacy/concealed-fingerprints.js';
import type { RunState } from './state-store.js';
import { takeSides, type Sides } from './validation-rows.js';

/** A job that the party has agreed to, and its data as that job reads it. */
export interface Terms extends Sides {
  readonly offer: wire.Offer;
  /** With this party's own settings. */
  readonly job: Job;
  /** Of the job's identity, which the run is bound to. */
  readonly digest: string;
  /** As a policy names the job. */
  readonly jobDigest: string;
  /** Set if the job is a search. Their jobs are without this party's own settings. */
  readonly configurations: readonly Configuration[] | undefined;
  /** Set on the terms of one of a search's configurations. */
  readonly part?: { readonly number: number; readonly whole: Terms };
  /** Whether the job asks for this party's own measures, the policy allows that, and its rows are enough. */
  readonly sharesMeasures: boolean;
  readonly run: RunState;
  /** Set if the job has a `privacy` section. */
  readonly budget: Budget | undefined;
}

/** Checks an offer against the party's plugins, policy, data and consent. Nothing has left the party if this fails. */
export async function consider(party: Party, offer: wire.Offer, wait: Wait): Promise<Terms> {
  const { options, policy, registry, state, log } = party;
  if (!runIdSchema.safeParse(offer.runId).success)
    throw new EntenteError('protocol', "The server's run has no valid id.");
  const common = within("The server's job", () => parseJob(decodeJsonObject(offer.jobJson, 'job')));
  const configurations = common.search && expandSearch(common, common.search).configurations;
  const run = await state.run(offer.runId);
  const earlier = run.record && (await EarlierRun.find(party, offer.runId, common));
  checkJob(
    earlier?.policy ?? policy,
    common,
    configurations?.map(({ job }) => job),
  );
  registry.require(offer.plugins, 'The job');
  const job = jobForParty(common, party.name);
  checkDefines(job, registry);
  checkCombination(common, registry, { configurations });

  const decision = { ...wait, job: common, runId: offer.runId, earlier };
  const schema = offer.schema && decodeSchema(offer.schema);
  const { whole, file } = await readWithConsent(party, decision, schema);
  const plain = await takeSides(party, job, { offer, run, whole, file });
  const { noiseSecret } = options;
  const sides = { ...plain, ...(noiseSecret && (await concealFingerprints(run, plain, noiseSecret))) };
  const { fingerprint } = sides;
  if (offer.started && (run.record?.fingerprint ?? fingerprint) !== fingerprint) {
    if (!options.acceptDataChange) {
      const orSplit = job.validation.share === undefined ? '' : ', or --validate was added or dropped';
      const message = `${options.data} is not the data that this run began with${orSplit}. Put the earlier data back, or pass --accept-data-change.`;
      throw new EntenteError('data', message);
    }
    log.warn(`${options.data} has changed since this run began. The run keeps its columns, classes and scaling.`);
  }
  if (offer.started && run.record) checkValidationFile(party, run.record.validation, sides.fileFingerprint);
  if (job.secure_aggregation && party.signer === UNSIGNED) {
    log.warn(
      "Without TLS the peers' keys are unsigned, so this party's updates stay secret only if the server keeps to the protocol.",
      { event: 'unsigned' },
    );
  }
  const isAsked = job.party_measures && policy.party_measures !== false;
  // Under privacy its own measures are noised.
  const sharesMeasures = isAsked && (job.privacy !== undefined || !sides.trainsOnFew);
  if (isAsked && !sharesMeasures)
    log.warn('This party has fewer rows or people than its smallest cell, so it sends no measures of its own.');
  const [digest, { privacy }] = [identityDigest(common), job];
  if (schema && offer.started && run.record?.fingerprint !== fingerprint) {
    await checkNewcomer(party, { offer, job, digest, whole, source: sides.source }, schema);
  }
  const budget =
    privacy &&
    (await Budget.open(state.path, {
      run: offer.runId,
      job: digest,
      privacy,
      dataset: job.dataset,
      source: plain.source,
      fingerprint: plain.fingerprint,
      noiseSecret,
      limit: policy.privacy,
      log,
    }));
  return {
    offer,
    job,
    sharesMeasures,
    digest,
    jobDigest: jobDigest(common),
    configurations,
    ...sides,
    run,
    budget,
  };
}

/** Only the data shows which columns a job uses. After a wait it is read again, since it may have changed. */
async function readWithConsent(
  party: Party,
  decision: Decision,
  schema: OpenRequest<unknown>['schema'],
): Promise<{ whole: DataSource; file: DataSource | undefined }> {
  const { options, policy, registry, log } = party;
  const { job, runId } = decision;
  const read = async (): ReturnType<typeof readWithConsent> => ({
    whole: await openOwn(party, job, { path: options.data, purpose: 'train', share: options.share, schema }),
    // Read again once the schema is fixed. A fault in it should show now, while the others still wait.
    file: await openValidation(party, job, schema),
  });
  for (;;) {
    const data = await read().catch((fault: unknown) => concealFault(party, fault, decision));
    if (!data) continue;
    const { description } = data.whole;
    checkColumns(policy, job, description, log);
    if (options.simulated) return data;
    const labels = labelUse(job.loss, job.task, registry);
    const request = requestOf(job, { runId, description, labels, hasValidationFile: data.file !== undefined, policy });
    if ((await obtainConsent(party, request, decision)) === 'given') return data;
  }
}

/** Measures on other rows cannot be compared with the earlier rounds', which chose the best round and steered the run. */
function checkValidationFile({ options, log }: Party, before: string | undefined, now: string | undefined): void {
  if (before === now) return;
  const change =
    options.validate === undefined
      ? 'This party has validated on a file of its own in this run, and is now given none'
      : `${options.validate} is not the validation data that this run began with`;
  if (before !== undefined && !options.acceptDataChange) {
    throw new EntenteError('data', `${change}. Give the earlier file again, or pass --accept-data-change.`);
  }
  log.warn(`${change}, so the measures from here on do not compare with the earlier rounds'.`);
}

export async function openValidation(
  party: Party,
  job: Job,
  schema: OpenRequest<unknown>['schema'],
): Promise<DataSource | undefined> {
  const path = party.options.validate;
  return path === undefined ? undefined : openOwn(party, job, { path, purpose: 'evaluate', schema });
}

function openOwn(
  { options, policy, registry, log }: Party,
  job: Job,
  request: Pick<OpenRequest<unknown>, 'path' | 'purpose' | 'share' | 'schema'>,
): Promise<DataSource> {
  const limits = limitsOf(policy);
  const labels = labelUse(job.loss, job.task, registry);
  return openData(job.dataset, registry, { ...request, labels, limits, format: options.format, log });
}
