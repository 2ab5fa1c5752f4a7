import {
  canonicalJson,
  decodeSchema,
  encodeSpecs,
  EntenteError,
  formatMeasures,
  isDamage,
  layoutFault,
  present,
  specsOf,
  TOTALS,
  VERSION,
  type ExtraData,
  type JsonObject,
  type ModelMeta,
  type RoundState,
  type Tensors,
  type wire,
} from '#core';
import { measuresOfTally, tallyLength, type TrainerPlugin } from '#trainers';
import { NEW_STATE, warmState } from '../state/warm-state.js';
import type { Party } from './party.js';
import type { Terms } from './terms.js';
import { packUpdate } from './update.js';
import { openWorkbench, ownMeta, type Workbench } from './workbench.js';

/** A task with all its tensors. */
export interface Work {
  readonly stage: NonNullable<wire.Task['stage']>;
  readonly meta: ModelMeta | undefined;
  readonly weights: Tensors;
  readonly extra: ExtraData;
}

export interface Reply {
  readonly tensors?: Tensors;
  readonly details?: wire.Result['details'];
}

/** A party's part in one run. It outlives connections, and is given one task at a time. */
export class Engagement {
  /** The trainer's summary, once the final model has arrived. */
  summary: JsonObject = {};
  #bench: { meta: ModelMeta; workbench: Workbench } | undefined;
  #firstState: RoundState | undefined;

  constructor(
    private readonly party: Party,
    readonly terms: Terms,
  ) {}

  async perform(work: Work, signal: AbortSignal): Promise<Reply> {
    const { stage } = work;
    const { run, fingerprint, offer } = this.terms;
    await run.note({ fingerprint, phase: stage.$case === 'deliver' ? (run.record?.phase ?? 'working') : 'working' });
    await this.party.state.noteWork(this.party.name, offer.runId);
    switch (stage.$case) {
      case 'moments':
        return this.#moments(stage.value);
      case 'prepare':
        return this.#declare(await this.#workbench(work));
      case 'train':
        return this.#train(stage.value, work, signal);
      case 'validate':
        return this.#validate(stage.value, work, signal);
      case 'deliver':
        return this.#keep(stage.value, work);
    }
  }

  async close(): Promise<void> {
    const bench = this.#bench;
    this.#bench = undefined;
    await bench?.workbench.close();
  }

  async #workbench({ meta: given, weights }: Work): Promise<Workbench> {
    const meta = present(given, 'model');
    // Each connection sends the model again, and a server that restarts before its first round may fix another schema.
    if (meta !== this.#bench?.meta && canonicalJson(meta) !== canonicalJson(this.#bench?.meta)) await this.close();
    const workbench =
      this.#bench?.workbench ?? (await openWorkbench(this.party, this.terms, ownMeta(this.terms, meta)));
    this.#bench = { meta, workbench };
    const fault = weights.size > 0 && layoutFault(specsOf(weights), workbench.model.tensors);
    if (fault) throw new EntenteError('protocol', `The server's model does not fit the job: ${fault}.`);
    return workbench;
  }

  async #moments({ schema, power }: wire.MomentsTask): Promise<Reply> {
    if (power !== 1 && power !== 2) throw new EntenteError('protocol', `The server asks for sums of power ${power}.`);
    return totals(await this.terms.source.moments(decodeSchema(present(schema, 'schema')), power));
  }

  #declare({ trainer: { extras } }: Workbench): Reply {
    const plugin = this.party.registry.get<TrainerPlugin>('trainer', this.terms.job.trainer.name);
    const { needs = [], strategy = '' } = plugin;
    const summedExtras = encodeSpecs(extras.filter(({ mode }) => mode === 'sum'));
    const individualExtras = encodeSpecs(extras.filter(({ mode }) => mode === 'individual'));
    const value = {
      summedExtras,
      individualExtras,
      needs: [...needs],
      strategy,
      predicts: plugin.predict !== undefined,
    };
    return { details: { $case: 'prepared', value } };
  }

  async #train({ round, stateRound, keepRounds }: wire.TrainTask, work: Work, signal: AbortSignal): Promise<Reply> {
    const { job, offer, run } = this.terms;
    const { log } = this.party;
    const workbench = await this.#workbench(work);
    const { rows } = workbench;
    const before = await this.#stateAfter(stateRound);
    const result = await workbench.trainer.train({
      round,
      weights: work.weights,
      optimizerState: before.optimizerState,
      state: before.extra,
      received: work.extra,
      share: offer.weighted ? rows : 1,
      signal,
      progress: (done, total) => log.debug('Training.', { event: 'progress', round, rounds: job.rounds, done, total }),
    });
    signal.throwIfAborted();
    const packing = { compression: job.compression, base: work.weights, residual: before.residual };
    const { tensors, residual } = packUpdate(workbench, result, packing);
    const {
      loss,
      measures = {},
      optimizerState = new Map(),
      state: extra = before.extra,
      summary = before.summary,
    } = result;
    const after = { optimizerState, extra, residual, summary };
    // Once there has been a state, even an empty one is saved: "none" means the one that the run started with.
    const savedState = before !== NEW_STATE || !isEmpty(after);
    if (savedState) await run.save(round, after, keepRounds);
    log.info(`Round ${round}/${job.rounds}: ${formatMeasures({ 'own loss': loss, ...measures })}`, {
      event: 'round',
      round,
      rounds: job.rounds,
      loss,
      measures,
    });
    return { tensors, details: { $case: 'trained', value: { rows, loss, measures, savedState } } };
  }

  async #validate({ round, stateRound }: wire.ValidateTask, work: Work, signal: AbortSignal): Promise<Reply> {
    const { registry, log } = this.party;
    const { validation, model } = await this.#workbench(work);
    if (!validation) return totals(new Float64Array(tallyLength(model.schema, registry)));
    const { extra } = await this.#stateAfter(stateRound);
    const tally = await validation.evaluator.tally(work.weights, validation.data, extra, signal);
    if (!tally.every(Number.isFinite))
      throw new EntenteError('diverged', "the model's outputs on its validation rows are not finite");
    const measures = measuresOfTally(tally, model.schema, registry);
    log.debug(`Round ${round}: own validation ${formatMeasures(measures)}`, { event: 'validation', round, measures });
    return totals(tally);
  }

  async #keep(task: wire.DeliverTask, { meta, weights }: Work): Promise<Reply> {
    const { run, fingerprint, offer } = this.terms;
    const { stateRound, final, ...facts } = task;
    const { optimizerState, extra, summary } = await this.#stateAfter(stateRound);
    await run.saveModel({
      ...facts,
      meta: ownMeta(this.terms, present(meta, 'model')),
      runId: offer.runId,
      party: this.party.name,
      ententeVersion: VERSION,
      weights,
      optimizerState,
      extra,
      notes: { summary },
    });
    if (!final) return {};
    this.summary = summary;
    await run.note({ fingerprint, phase: 'delivered' });
    return {};
  }

  async #stateAfter(round: number): Promise<RoundState> {
    const { options, state, log } = this.party;
    const { job, offer, run } = this.terms;
    if (round === 0) {
      const folders = [state.path, ...(options.earlierState === undefined ? [] : [options.earlierState])];
      return (this.#firstState ??= await warmState(offer.warmStart, { job, folders, log }));
    }
    const saved = await run.load(round).catch((error: unknown) => {
      if (isDamage(error)) return undefined;
      throw error;
    });
    if (saved) return saved;
    const loss = `The state that this party saved after round ${round} is missing or damaged in ${run.path}.`;
    if (!options.acceptStateLoss) {
      throw new EntenteError(
        'folder',
        `${loss} Give the --state that it ran with, or pass --accept-state-loss to go on with a new optimizer.`,
      );
    }
    log.warn(`${loss} It goes on with a new optimizer.`);
    return NEW_STATE;
  }
}

function totals(data: Float64Array): Reply {
  return { tensors: new Map([[TOTALS, { dtype: 'float64', shape: [data.length], data }]]) };
}

function isEmpty({ optimizerState, extra, residual, summary }: RoundState): boolean {
  const tensors = optimizerState.size + extra.tensors.size + residual.size;
  return tensors + Object.keys(extra.values).length + Object.keys(summary).length === 0;
}
