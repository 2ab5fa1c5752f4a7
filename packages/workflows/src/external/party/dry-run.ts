import { existsSync } from 'node:fs';
import { checkSize } from '#client';
import { byCodePoint, bytesOf, jobForParty, Random, Registry, specsOf, type Job, type Logger } from '#core';
import { externalTensors, Model, NO_SCHEMA, splitFrozen } from '#trainers';
import { checkPolicyOnJob, reviewOf } from '../../check-policy.js';
import type { Policy } from '../../policy.js';
import { readWarmStart } from '../../training/server/warm-start.js';
import { ScriptError } from '../script/error.js';
import type { ScriptReply } from '../script/messages.js';
import { Script } from '../script/script.js';
import { scriptFactsOf } from './external-job.js';
import { initialWeightsOf } from './handlers.js';
import { notFiniteIn, scriptSeed, welcomeOf } from './script-trainer.js';

export interface ScriptDryRun {
  readonly command: string;
  readonly timeout: number | undefined;
  readonly data: string;
  readonly name: string | undefined;
  readonly policy: Policy;
  readonly registry: Registry;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

export interface ScriptReport {
  readonly model: Model;
  readonly trained: ScriptReply;
  readonly validated: ScriptReply | undefined;
  /** The shared weights that training left exactly as they were. */
  readonly unchanged: readonly string[];
  readonly consent: string;
}

/** Has a script train once, as in a first round, with no server. */
export async function dryRunScript(common: Job, options: ScriptDryRun): Promise<ScriptReport> {
  const { command, data, policy, registry, log, signal } = options;
  const name = options.name ?? common.parties.toSorted(byCodePoint)[0] ?? 'party';
  const [job, path] = [jobForParty(common, name), common.initial_weights];
  const start = path !== undefined && existsSync(path) ? await readWarmStart(path, undefined, true) : undefined;
  if (path !== undefined && !start)
    log.warn(`model.weights: ${path} is not here, so the script's own starting weights stand in.`);
  const offered = { ...common, initial_weights: start?.digest ?? path };
  checkPolicyOnJob(policy, offered, log);
  const facts = scriptFactsOf(common, name, false);
  const script = new Script(
    { command, welcome: welcomeOf(job, { name, data }), timeout: options.timeout ?? job.round_timeout, log },
    0,
  );
  try {
    const given = start?.weights ?? (await initialWeightsOf(script, scriptSeed(job, name, 0), signal));
    checkSize(policy, specsOf(given));
    const tensors = externalTensors(job, specsOf(given));
    const model = new Model({ nnDefine: [], loss: job.loss, schema: NO_SCHEMA, tensors }, registry);
    const { frozen, rest } = splitFrozen(model, model.warmWeights(given, new Random(job.seed)));
    const task = { round: 1, seed: scriptSeed(job, name, 1), dryRun: true, frozen };
    const trained = await script.perform({ ...task, kind: 'train', weights: rest }, signal);
    const fault = notFiniteIn(trained);
    if (fault !== undefined) throw new ScriptError(fault, script.lastLines(), false);
    const next = { ...task, weights: trained.weights, state: trained.state };
    const validated = facts.validates ? await script.perform({ ...next, kind: 'validate' }, signal) : undefined;
    await script.finish();
    const isSame = (tensor: string): boolean =>
      Buffer.compare(bytesOf(rest.get(tensor)!), bytesOf(trained.weights.get(tensor)!)) === 0;
    const unchanged = model.shared.flatMap((spec) => (spec.role === 'parameter' && isSame(spec.name) ? spec.name : []));
    return { model, trained, validated, unchanged, consent: reviewOf(offered).describe(facts, policy) };
  } finally {
    await script.stop();
  }
}
