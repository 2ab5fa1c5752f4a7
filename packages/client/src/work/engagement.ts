import {
  canonicalJson,
  decodeSchema,
  encodeSpecs,
  EntenteError,
  jsonDigest,
  layoutFault,
  present,
  specsOf,
  tensorsDigest,
  VERSION,
  type JsonObject,
  type ModelMeta,
  type wire,
} from '#core';
import { Model, type TrainerPlugin } from '#trainers';
import { Masker } from '../secure/masker.js';
import type { Party } from './party.js';
import { totalsFinding, type Finding, type Reply, type Work } from './reply.js';
import { RoundStates } from './round-states.js';
import { train, validate, type RoundWork } from './round.js';
import { SitOut } from './sit-out.js';
import type { Terms } from './terms.js';
import { openWorkbench, ownMeta, type Workbench } from './workbench.js';

/** A party's part in one run. It outlives connections, and is given one task at a time. */
export class Engagement {
  /** The trainer's summary, once the final model has arrived. */
  summary: JsonObject = {};
  readonly #states: RoundStates;
  readonly #masker: Masker;
  #bench: { meta: ModelMeta; workbench: Workbench } | undefined;

  constructor(
    private readonly party: Party,
    readonly terms: Terms,
  ) {
    this.#states = new RoundStates(party, terms);
    this.#masker = new Masker(party, terms);
  }

  async perform(work: Work, signal: AbortSignal): Promise<Reply> {
    const { party, terms } = this;
    const { stage } = work;
    const { run, fingerprint, offer } = terms;
    party.audit.check();
    await run.note({ fingerprint, phase: stage.$case === 'deliver' ? (run.record?.phase ?? 'working') : 'working' });
    await party.state.noteWork(party.name, offer.runId);
    const round = async (): Promise<RoundWork> => ({
      party,
      terms,
      work,
      signal,
      states: this.#states,
      workbench: await this.#workbench(work),
    });
    switch (stage.$case) {
      case 'moments':
        return this.#release(work, () => this.#moments(stage.value));
      case 'prepare':
        return this.#declare(await this.#workbench(work));
      case 'train':
        return this.#release(work, async () => train(stage.value, await round()));
      case 'validate':
        if (terms.job.privacy) return this.#validateForItself(stage.value, await round());
        return this.#release(work, async () => validate(stage.value, await round()));
      case 'secure':
        return this.#masker.perform(stage.value);
      case 'deliver':
        return this.#keep(stage.value, work);
    }
  }

  async close(): Promise<void> {
    const bench = this.#bench;
    this.#bench = undefined;
    await bench?.workbench.close();
  }

  /** The one way out for anything computed from the party's rows. The job that it accepted decides, not the task. */
  async #release({ masking, stage }: Work, find: () => Promise<Finding>): Promise<Reply> {
    const { job, sharesMeasures } = this.terms;
    // A server that sees single updates sees the row count, from which the party's epsilon follows.
    const tells = sharesMeasures || (job.privacy !== undefined && !job.secure_aggregation);
    const finding = async (): Promise<Finding> => (tells ? find() : { ...(await find()), own: {} });
    if (masking) return this.#masker.advertise(masking, finding);
    if (job.secure_aggregation && !(stage.$case === 'validate' && sharesMeasures)) {
      throw new EntenteError(
        'protocol',
        "The server asks for an unmasked result, against its job's secure_aggregation. Tell its operator.",
      );
    }
    const found = await finding();
    return { ...found.plain(), ownMeasures: found.own };
  }

  /** The measures go to the party's log and no further, and neither does a failure to take them. */
  async #validateForItself(task: wire.ValidateTask, context: RoundWork): Promise<Reply> {
    await validate(task, context).catch((error: unknown) => {
      if (!(error instanceof SitOut)) throw error;
      this.party.log.warn(`Round ${task.round} has no validation, because ${error.message}.`);
    });
    return {};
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

  async #moments({ schema: given, power }: wire.MomentsTask): Promise<Finding> {
    if (this.terms.job.privacy?.public_scaling === false) {
      throw new EntenteError(
        'protocol',
        "The server asks for column sums, against its job's privacy. Tell its operator.",
      );
    }
    if (power !== 1 && power !== 2) throw new EntenteError('protocol', `The server asks for sums of power ${power}.`);
    const schema = decodeSchema(present(given, 'schema'));
    return totalsFinding(await this.terms.source.moments(schema, power), {
      sum: power === 1 ? 'the means' : 'the deviations',
      given: () => jsonDigest([schema, power]),
    });
  }

  #declare({ trainer: { extras } }: Workbench): Reply {
    const plugin = this.party.registry.get<TrainerPlugin>('trainer', this.terms.job.trainer.name);
    const value = {
      summedExtras: encodeSpecs(extras.filter(({ mode }) => mode === 'sum')),
      individualExtras: encodeSpecs(extras.filter(({ mode }) => mode === 'individual')),
      needs: [...(plugin.needs ?? [])],
      strategy: plugin.strategy ?? '',
      predicts: plugin.predict !== undefined,
    };
    return { details: { $case: 'prepared', value } };
  }

  async #keep(task: wire.DeliverTask, { meta: given, weights }: Work): Promise<Reply> {
    const meta = ownMeta(this.terms, present(given, 'model'));
    const { run, fingerprint, offer } = this.terms;
    const { stateRound, final, ...facts } = task;
    const { optimizerState, extra, personal, summary } = await this.#states.after(
      stateRound,
      new Model(meta, this.party.registry),
    );
    await run.saveModel({
      ...facts,
      meta,
      runId: offer.runId,
      party: this.party.name,
      ententeVersion: VERSION,
      weights: new Map([...weights, ...personal]),
      optimizerState,
      extra,
      notes: { summary },
    });
    const fields = { event: 'kept', run: offer.runId, round: task.round, model: tensorsDigest(weights) };
    this.party.log.debug(`Kept the model of round ${task.round}.`, fields);
    if (!final) return {};
    this.summary = summary;
    await run.note({ fingerprint, phase: 'delivered' });
    return {};
  }
}
