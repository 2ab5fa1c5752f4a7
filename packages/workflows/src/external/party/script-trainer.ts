import {
  EntenteError,
  isFiniteTensor,
  jsonDigest,
  quote,
  Random,
  tensorsDigest,
  type Job,
  type Logger,
  type PrivacyCost,
  type Tensors,
} from '#core';
import { Model, NO_ADJUSTMENTS, splitFrozen, type Charge, type LocalTrainRequest } from '#trainers';
import type { RoundTraining } from '../../training/party/task-context.js';
import type { ScriptReply, Welcome } from '../script/messages.js';
import { Script } from '../script/script.js';
import { externalSettingsOf } from '../settings.js';
import { plannedCostOf, privateWeights } from './privacy.js';

export function welcomeOf(
  job: Job,
  { name, data, validate }: { name: string; data: string; validate?: string | undefined },
): Welcome {
  return { name, data, validate: validate ?? null, config: externalSettingsOf(job).config, rounds: job.rounds };
}

/** What a script seeds its own generators with. */
export function scriptSeed({ seed }: Job, party: string, round: number): number {
  return new Random(seed, party, round).below(2 ** 32);
}

/** What in a training's reply is NaN or infinite, as the end of a sentence about the script. */
export function notFiniteIn({ weights, loss = 0, measures }: ScriptReply): string | undefined {
  const [tensor] = [...weights].find(([, one]) => !isFiniteTensor(one)) ?? [];
  if (tensor !== undefined) return `returned NaN or an infinity in ${quote(tensor)}`;
  const [measure] = Object.entries({ loss, ...measures }).find(([, value]) => !Number.isFinite(value)) ?? [];
  return measure && `returned NaN or an infinity as its ${quote(measure)}`;
}

export interface ScriptTrainerParts {
  readonly script: Script;
  readonly model: Model;
  /** As this party runs it. */
  readonly job: Job;
  readonly party: string;
  readonly frozen: Tensors;
  readonly log: Logger;
}

/** A party's script in the place of a trainer. */
export class ScriptTrainer {
  readonly model: Model;
  readonly extras = [];
  readonly plannedCost: PrivacyCost | undefined;
  /** Those of its last round. */
  rows = 0;

  constructor(private readonly parts: ScriptTrainerParts) {
    this.model = parts.model;
    this.plannedCost = parts.job.privacy && plannedCostOf(parts.job);
  }

  /** `weights` are the whole model, with this party's personal tensors. */
  perform(
    kind: 'train' | 'validate',
    {
      round,
      weights,
      state,
      signal,
      adjustments,
    }: Pick<LocalTrainRequest, 'round' | 'weights' | 'state' | 'signal' | 'adjustments'>,
  ): Promise<ScriptReply> {
    const { script, model, job, party, frozen } = this.parts;
    const task = {
      kind,
      round,
      seed: scriptSeed(job, party, round),
      lrFactor: adjustments?.lrFactor ?? 1,
      frozen,
      state,
    };
    return script.perform({ ...task, weights: splitFrozen(model, weights).rest }, signal);
  }

  async train(request: LocalTrainRequest, charge?: Charge): Promise<RoundTraining> {
    const { script, model, job, frozen, log } = this.parts;
    this.#checkRequest(request);
    const reply = await this.perform('train', request);
    const { rows, loss = 0, measures, state } = reply;
    const fault = notFiniteIn(reply);
    if (fault !== undefined) {
      log.warn(`The script ${fault}.${script.lastLines()}`);
      if (!charge)
        throw new EntenteError(
          'diverged',
          `its script ${fault} (training diverged: lower its learning rate, or scale the data)`,
        );
    }
    this.rows = rows;
    const result = {
      weights: new Map([...frozen, ...reply.weights]),
      loss,
      withoutLoss: reply.loss === undefined || undefined,
      state,
      untouched: new Set<string>(),
    };
    if (!charge) return { ...result, rows, measures };
    // The script need not be deterministic, and two results under one noise would give away their difference. Another
    // rate is paid for too, or a server could search for free for the rate at which the result first changes.
    const trained = tensorsDigest(new Map(model.shared.map(({ name }) => [name, reply.weights.get(name)!])));
    const inputs = jsonDigest([trained, request.adjustments?.lrFactor ?? 1]);
    const paid = await charge({ ...this.plannedCost!, steps: 1 }, inputs, job.rounds - request.round);
    // That the script diverged would tell of the data too, so such a round changes nothing.
    const kept = fault === undefined ? result : { ...result, weights: request.weights, state: request.state };
    const noising = { bound: job.privacy!.max_grad_norm, paid };
    return {
      ...kept,
      rows: 1,
      weights: privateWeights(model, { base: request.weights, trained: kept.weights }, noising),
    };
  }

  #checkRequest({ received, adjustments = NO_ADJUSTMENTS }: LocalTrainRequest): void {
    const { job } = this.parts;
    if (received.tensors.size + Object.keys(received.values).length > 0) {
      const message = `The strategy ${quote(job.strategy.name)} sends more than weights, which a script does not get. Choose another.`;
      throw new EntenteError('job', message);
    }
    // A rate of 0 at all other parties would leave this one alone in the sum.
    const isPlain = adjustments.lrFactor === 1;
    if (adjustments.frozen.length > 0 || !(isPlain || (job.callbacks?.length && adjustments.lrFactor > 0)))
      throw new EntenteError(
        'protocol',
        "The server adjusts the round in a way that its job's callbacks cannot. Tell its operator.",
      );
  }
}
