import {
  asksForColumnSums,
  averagesFinding,
  countsClasses,
  fewestPeers,
  limitsOf,
  Masker,
  SitOut,
  type Finding,
  type Party,
  type Reply,
  type Work,
} from '#client';
import {
  EntenteError,
  hops,
  jsonDigest,
  layoutFault,
  specsOf,
  tensorsDigest,
  VERSION,
  widenHeap,
  type JsonObject,
} from '#core';
import { classCounts, gapVotes, inputSettings } from '#data';
import { decodeSchema, encodeSpecs, present, type wire } from '#protocol';
import { Model, predictionNote, type TrainerPlugin } from '#trainers';
import { compare } from '../../schema/party/comparison.js';
import { hop } from '../../search/party/hop.js';
import { measureTraining } from '../../search/party/training-measures.js';
import { Candidates, sitOutIfMisfit, type Subject } from '../../search/party/trials.js';
import type { Terms } from './accepted-job.js';
import { RoundStates } from './round-states.js';
import { train, type RoundWork } from './train.js';
import { Benches } from './trainer-cache.js';
import { ownMeta, type Workbench } from './trainer-context.js';
import { validate, validateAlone } from './validation.js';

type ModelWork = Work & {
  readonly stage: Exclude<Work['stage'], { $case: 'moments' | 'classCounts' | 'compare' | 'secure' }>;
};

/** A party's part in one run. It outlives connections, and is given one task at a time. */
export class Engagement {
  /** The trainer's summary, once the final model has arrived. */
  summary: JsonObject = {};
  readonly #whole: Subject;
  readonly #masker: Masker;
  readonly #benches: Benches;
  #candidates: Candidates | undefined;
  #narrowHeap: (() => void) | undefined;

  constructor(
    private readonly party: Party,
    readonly terms: Terms,
  ) {
    this.#whole = { party, terms, states: new RoundStates(party, terms) };
    this.#masker = new Masker(party, terms);
    this.#benches = new Benches(party, terms);
    if (hops(terms.job)) this.#narrowHeap = widenHeap();
  }

  async perform(work: Work, signal: AbortSignal): Promise<Reply> {
    const { party, terms } = this;
    const { stage } = work;
    const { run, fingerprint, fileFingerprint: validation, offer, configurations } = terms;
    party.audit.check();
    await run.note({
      fingerprint,
      validation,
      phase: stage.$case === 'deliver' ? (run.record?.phase ?? 'working') : 'working',
    });
    await party.state.noteWork(party.name, offer.runId);
    if (stage.$case === 'moments') return this.#release(work, () => this.#moments(stage.value));
    if (stage.$case === 'classCounts') return this.#release(work, () => this.#classCounts(stage.value));
    if (stage.$case === 'compare') return compare(party, terms, stage.value);
    if (stage.$case === 'secure') return this.#masker.perform(stage.value);
    if (!configurations) return this.#performOn(this.#whole, { ...work, stage }, signal);

    const began = performance.now();
    this.#candidates ??= await Candidates.open(party, terms, configurations);
    const candidate = await this.#candidates.get(work.configuration);
    // A fault in these is the party's, whatever the configuration.
    if (stage.$case !== 'deliver') await this.#benches.materials(present(work.meta, 'model'));
    const reply = await this.#performOn(candidate, { ...work, stage }, signal).catch(sitOutIfMisfit);
    return hops(terms.job) ? { ...reply, seconds: (performance.now() - began) / 1000 } : reply;
  }

  close(): Promise<void> {
    this.#narrowHeap?.();
    this.#narrowHeap = undefined;
    return this.#benches.close();
  }

  async #performOn(subject: Subject, work: ModelWork, signal: AbortSignal): Promise<Reply> {
    const { stage } = work;
    const { job } = this.terms;
    const round = async (): Promise<RoundWork> => ({
      ...subject,
      work,
      signal,
      workbench: await this.#workbench(subject, work),
    });
    switch (stage.$case) {
      case 'prepare':
        return this.#declare(subject.terms, await this.#workbench(subject, work));
      case 'train':
        if (hops(job)) return hop(stage.value, await round());
        return this.#release(work, async () => train(stage.value, await round()));
      case 'validate':
        if (job.privacy) return this.#validateForItself(stage.value, await round());
        return this.#release(work, async () => this.#measure(stage.value, await round()));
      case 'deliver':
        return this.#keep(subject, stage.value, work);
    }
  }

  async #measure(task: wire.ValidateTask, context: RoundWork): Promise<Finding> {
    if (this.party.policy.tallies === false) throw new SitOut('policy', 'its policy lets no tally leave');
    if (!task.trainingRows) return validate(task, context);
    if (!this.terms.job.search?.training_measures) {
      throw new EntenteError(
        'protocol',
        'The server asks for training measures, which its job does not. Tell its operator.',
      );
    }
    return measureTraining(task, context, await this.#benches.materials(context.work.meta!));
  }

  /** The one way out for anything computed from the party's rows. The job that it accepted decides, not the task. */
  async #release({ masking, stage, configuration }: Work, find: () => Promise<Finding>): Promise<Reply> {
    const { job, sharesMeasures } = this.terms;
    // A server that sees single updates sees the row count, from which the party's epsilon follows.
    const tells = sharesMeasures || (job.privacy !== undefined && !job.secure_aggregation);
    const finding = async (): Promise<Finding> => (tells ? find() : { ...(await find()), own: {} });
    if (masking) {
      const agreedPeers = stage.$case === 'validate' ? 1 : fewestPeers(job);
      const own = { configuration: this.terms.configurations && configuration, agreedPeers };
      return this.#masker.advertise(masking, finding, own);
    }
    if (job.secure_aggregation && !(stage.$case === 'validate' && sharesMeasures)) {
      throw new EntenteError(
        'protocol',
        "The server asks for an unmasked result, against its job's secure_aggregation. Tell its operator.",
      );
    }
    // A tally can show single rows, which is more than the measures that the party has agreed to share.
    if (this.party.policy.min_peers) throw new SitOut('policy', 'its policy asks for peers, and this sum has none');
    const found = await finding();
    return { ...found.plain(), ownMeasures: found.own };
  }

  /** The measures go to the party's log and no further, and neither does a failure to take them. */
  async #validateForItself(task: wire.ValidateTask, context: RoundWork): Promise<Reply> {
    await validateAlone(task, context).catch((error: unknown) => {
      if (!(error instanceof SitOut)) throw error;
      this.party.log.warn(`Round ${task.round} has no validation, because ${error.message}.`);
    });
    return {};
  }

  async #workbench({ party, terms }: Subject, { meta, weights }: Work): Promise<Workbench> {
    const workbench = await this.#benches.workbench(party, terms, present(meta, 'model'));
    const fault = weights.size > 0 && layoutFault(specsOf(weights), workbench.model.tensors);
    if (fault) throw new EntenteError('protocol', `The server's model does not fit the job: ${fault}.`);
    return workbench;
  }

  async #moments({ schema: given, power }: wire.MomentsTask): Promise<Finding> {
    if (!asksForColumnSums(this.terms.job)) {
      throw new EntenteError(
        'protocol',
        "The server asks for column sums, against its job's privacy or scaling. Tell its operator.",
      );
    }
    const schema = decodeSchema(present(given, 'schema'));
    const { source, job } = this.terms;
    const { missing_flags, label_scale } = inputSettings(job.dataset);
    if (schema.labelScaling && label_scale !== 'standard') {
      throw new EntenteError(
        'protocol',
        "The server asks for the label's sums, which its job does not. Tell its operator.",
      );
    }
    const digest = () => jsonDigest([schema, power]);
    if (power === 0 && missing_flags === true) {
      return averagesFinding(gapVotes(schema, source.gapped?.()), { sum: 'the gaps', given: digest });
    }
    if (power !== 1 && power !== 2) throw new EntenteError('protocol', `The server asks for sums of power ${power}.`);
    return averagesFinding(await source.moments(schema, power), {
      sum: power === 1 ? 'the means' : 'the deviations',
      given: digest,
    });
  }

  async #classCounts({ classes }: wire.ClassCountsTask): Promise<Finding> {
    const { job, whole } = this.terms;
    if (classes.length !== 2 || !countsClasses(job, whole.description)) {
      throw new EntenteError(
        'protocol',
        "The server asks for the classes' counts, which its job does not. Tell its operator.",
      );
    }
    const counts = await classCounts(whole, classes, limitsOf(this.party.policy));
    return averagesFinding(counts, { sum: 'the classes', given: () => jsonDigest(classes) });
  }

  #declare({ job }: Terms, { trainer: { extras } }: Workbench): Reply {
    const plugin = this.party.registry.get<TrainerPlugin>('trainer', job.trainer.name);
    const value = {
      summedExtras: encodeSpecs(extras.filter(({ mode }) => mode === 'sum')),
      individualExtras: encodeSpecs(extras.filter(({ mode }) => mode === 'individual')),
      needs: [...(plugin.needs ?? [])],
      strategy: plugin.strategy ?? '',
      predicts: plugin.predict !== undefined,
    };
    return { details: { $case: 'prepared', value } };
  }

  async #keep({ terms, states }: Subject, task: wire.DeliverTask, { meta: given, weights }: Work): Promise<Reply> {
    const meta = ownMeta(terms, present(given, 'model'));
    const { run, fingerprint, fileFingerprint: validation, offer } = this.terms;
    const { stateRound, final, ...facts } = task;
    const { optimizerState, extra, personal, summary } = await states.after(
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
      notes: { summary, ...predictionNote(meta, this.party.registry) },
    });
    const fields = { event: 'kept', run: offer.runId, round: task.round, model: tensorsDigest(weights) };
    this.party.log.debug(`Kept the model of round ${task.round}.`, fields);
    if (!final) return {};
    this.summary = summary;
    await run.setAsideModelsAfter(task.round);
    await run.note({ fingerprint, validation, phase: 'delivered' });
    return {};
  }
}
