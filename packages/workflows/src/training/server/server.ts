import {
  counted,
  EntenteError,
  listOf,
  type Checkpoint,
  type DataSchema,
  type Leaderboard,
  type ModelMeta,
} from '#core';
import type { Agreement } from '#data';
import { checkServerMemory, Model } from '#trainers';
import { evaluateGiven, givenThreshold } from '../../evaluation/server.js';
import { agreeOnData, prepare } from '../../schema/server/agreement.js';
import { agreeOnPositive } from '../../schema/server/positive-class.js';
import { dropHeldRound, heldRound } from '../folder/held-round.js';
import type { RoundRecord } from '../folder/history.js';
import { saveNet } from '../folder/net-file.js';
import { keepSamples } from '../folder/samples-file.js';
import { Training } from './aggregation.js';
import { RoundCallbacks } from './callbacks.js';
import type { RunContext } from './context.js';
import { chosenRecord, deliver, owed } from './delivery.js';
import { checkResults, warnIfUnvalidated } from './results-check.js';
import { isFinished, playRound, type RoundTools } from './rounds.js';
import { firstPosition, metaOf } from './start.js';
import type { ServerValidation } from './validation.js';
import type { WarmStart } from './warm-start.js';

export interface RunInputs {
  readonly agreement: Agreement;
  readonly validation: ServerValidation | undefined;
  /** Hands the model over again to parties that already have it. */
  readonly deliverToAll: boolean;
  /** Puts the job's file and line in front of an error about it. */
  readonly inJob: <T>(action: () => T) => T;
}

/** How a run ended. For a search it is the winner's. */
export interface RunResult {
  /** The last round's. */
  readonly checkpoint: Checkpoint;
  /** The last line of the history. */
  readonly last: RoundRecord;
  /** The line of the round that the run folder stands for: the best where there is validation, else the last. */
  readonly chosen: RoundRecord;
  /** Set if the job is a search. */
  readonly leaderboard?: Leaderboard;
}

/** What a course says of itself in the server's status, in place of the job's rounds and the open questions. */
export interface CourseProgress {
  readonly round: number;
  readonly rounds: number;
  readonly stage?: string;
}

/** What a server plays through: a run, or a search. */
export interface Course {
  /** Set from the moment that the parties' data has been used. */
  readonly schema: DataSchema | undefined;
  progress?(): CourseProgress | undefined;
  play(): Promise<RunResult>;
}

/** The course of one run: gather, agree, prepare, the rounds, and handing the model over. */
export class Run implements Course {
  schema: DataSchema | undefined;
  // Each model is dropped as soon as the next exists, since it may be most of the server's memory.
  #last: Checkpoint | undefined;
  #warmStart: WarmStart | undefined;

  constructor(
    private readonly context: RunContext,
    private readonly inputs: RunInputs,
    origin: { resumed?: Checkpoint | undefined; warmStart?: WarmStart | undefined },
  ) {
    this.#last = origin.resumed;
    this.#warmStart = origin.resumed ? undefined : origin.warmStart;
    this.schema = origin.resumed?.meta.schema;
  }

  async play(): Promise<RunResult> {
    const { plan, attendance, folder, log } = this.context;
    if (this.#last?.round === 0) {
      log.info('This evaluation is already complete, and its measures stand. For other data, name a new --out.');
    } else if (this.#last && isFinished(plan.job, this.#last)) {
      log.info(`This run has already finished its ${counted(this.#last.round, 'round')}; nothing is trained again.`);
    } else {
      if (this.#last)
        log.info(`Resuming after round ${this.#last.round}.`, { event: 'resumed', round: this.#last.round });
      await this.#train();
    }
    const last = this.#last!;
    const reason = folder.progress?.record.stop_reason;
    if (reason)
      log.info(`The run ends after round ${last.round}: ${reason}.`, { event: 'stop', round: last.round, reason });
    const parties = this.inputs.deliverToAll ? attendance.roster : owed(this.context, last);
    if (parties.length > 0) await deliver(this.context, last, parties);
    return { checkpoint: last, last: folder.progress!.record, chosen: await chosenRecord(this.context, last) };
  }

  async #train(): Promise<void> {
    const { context } = this;
    const { plan, attendance, folder, log } = context;
    // The folder had a round, so the file was not asked for; and then that round's checkpoint proved damaged.
    if (!this.#last && !this.#warmStart && plan.job.initial_weights !== undefined) {
      const message = `initial_weights: round 1 has to run again, and ${plan.job.initial_weights} is gone. Put it back.`;
      throw new EntenteError('model', message);
    }
    log.info(`Waiting for ${listOf(attendance.roster)} to join.`, { event: 'waiting', parties: attendance.roster });
    const meta = this.#last?.meta ?? metaOf(plan, await this.#agree());
    const model = this.#modelOf(meta);
    await saveNet(folder.path, model);
    let first = this.#last ? undefined : firstPosition(context, model, this.#warmStart);
    const threshold = givenThreshold(plan.job, meta.schema, this.#warmStart?.checkpoint);
    this.#warmStart = undefined;
    const measure = await this.inputs.validation?.measurer(meta, model, {
      onSampler: (sampler) => keepSamples(folder, sampler, log),
    });
    if (plan.job.rounds === 0) {
      this.#last = await evaluateGiven(context, { meta, model, state: first!, measure, threshold });
      return;
    }
    const callbacks = this.inputs.inJob(
      () => new RoundCallbacks(context, { model, serverValidates: measure !== undefined }),
    );
    this.inputs.inJob(() => checkResults(context, model, measure !== undefined));
    warnIfUnvalidated(context, meta.schema, measure !== undefined);
    const training = new Training(context, {
      meta,
      model,
      extras: await prepare(context, meta, measure !== undefined),
    });
    const tools: RoundTools = { meta, training, measure, callbacks };
    let held = await heldRound(folder.path, { runId: folder.run.run_id, round: (this.#last?.round ?? 0) + 1, meta });
    do {
      this.#last = await playRound(context, tools, this.#last ?? first!, held);
      first = held = undefined;
    } while (!isFinished(plan.job, this.#last));
    await dropHeldRound(folder.path);
  }

  async #agree(): Promise<DataSchema> {
    const { plan, log } = this.context;
    let parameters = 0;
    const agreed = await agreeOnData(this.context, this.inputs.agreement, (draft) => {
      parameters = this.#modelOf(metaOf(plan, draft)).parameterCount;
      this.schema = draft;
    });
    const schema = (this.schema = await agreeOnPositive(this.context, agreed, this.inputs.validation));
    const classes = schema.classes.length > 0 ? ` (${listOf(schema.classes, 6)})` : '';
    log.info(`Agreed on the data: a ${schema.task} task${classes}. The net has ${counted(parameters, 'parameter')}.`);
    return schema;
  }

  #modelOf(meta: ModelMeta): Model {
    const { job, registry } = this.context.plan;
    return this.inputs.inJob(() => {
      const model = new Model(meta, registry);
      checkServerMemory(job, model, { registry, simulated: this.context.attendance.everyoneComes });
      return model;
    });
  }
}
