import {
  canonicalJson,
  counted,
  listOf,
  NO_EXTRA_DATA,
  Random,
  within,
  type Checkpoint,
  type DataSchema,
  type ModelMeta,
} from '#core';
import { Model, type Agreement } from '#trainers';
import { saveNet } from '../dashboard/net-file.js';
import { dropHeldRound, heldRound } from '../folder/held-round.js';
import { RoundCallbacks } from './callbacks.js';
import type { RunContext } from './context.js';
import { deliver, owed } from './delivery.js';
import { evaluateGiven } from './evaluation.js';
import type { Plan } from './plan.js';
import { checkResults } from './results-check.js';
import { isFinished, playRound, type Position, type RoundTools } from './rounds.js';
import { agreeOnStatistics, gather, prepare } from './setup.js';
import { Training } from './training.js';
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

/** The course of one run: gather, agree, prepare, the rounds, and handing the model over. */
export class Run {
  /** Set from the moment that the parties' data has been used. */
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

  /** Returns the last checkpoint. */
  async play(): Promise<Checkpoint> {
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
    return last;
  }

  async #train(): Promise<void> {
    const { context } = this;
    const { plan, attendance, folder, log } = context;
    log.info(`Waiting for ${listOf(attendance.roster)} to join.`, { event: 'waiting', parties: attendance.roster });
    const meta = this.#last?.meta ?? metaOf(plan, await this.#agree());
    const model = this.#modelOf(meta);
    await saveNet(folder.path, model);
    let first = this.#last ? undefined : this.#firstPosition(model);
    this.#warmStart = undefined;
    const measure = await this.inputs.validation?.measurer(meta, model);
    if (plan.job.rounds === 0) {
      this.#last = await evaluateGiven(context, { meta, model, state: first!, measure });
      return;
    }
    const callbacks = this.inputs.inJob(
      () => new RoundCallbacks(context, { model, serverValidates: measure !== undefined }),
    );
    this.inputs.inJob(() => checkResults(context, model, measure !== undefined));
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
    const { plan, lobby, log } = this.context;
    const { schema: draft, needsStatistics } = this.inputs.agreement.draft(await gather(this.context));
    // A net that does not fit is found before any party computes anything.
    const { parameterCount } = this.#modelOf(metaOf(plan, draft));
    lobby.fixSchema(draft);
    this.schema = draft;
    const schema = needsStatistics ? await agreeOnStatistics(this.context, draft) : draft;
    this.schema = schema;
    const classes = schema.classes.length > 0 ? ` (${listOf(schema.classes, 6)})` : '';
    log.info(
      `Agreed on the data: a ${schema.task} task${classes}. The net has ${counted(parameterCount, 'parameter')}.`,
    );
    return schema;
  }

  #modelOf(meta: ModelMeta): Model {
    return this.inputs.inJob(() => new Model(meta, this.context.plan.registry));
  }

  #firstPosition(model: Model): Position {
    const { job } = this.context.plan;
    const warm = this.#warmStart;
    const random = new Random(job.seed, 'initial weights');
    const weights = warm
      ? within(`initial_weights: ${warm.path}`, () => model.warmWeights(warm.weights, random))
      : model.initialWeights(random);
    const drawn = model.tensors.filter(
      ({ name, role, frozen }) => frozen && role === 'parameter' && (!warm || model.isRedrawn(name)),
    );
    if (drawn.length > 0) {
      const names = listOf(
        drawn.map(({ name }) => name),
        4,
      );
      this.context.log.warn(
        `Frozen layers start from weights that nothing has trained: ${names}. Give initial_weights, or remove frozen.`,
      );
    }
    const keepsState = !model.reinitializes && warm?.checkpoint?.notes.strategy === canonicalJson(job.strategy);
    return { round: 0, lossHistory: [], weights, extra: keepsState ? warm.checkpoint.extra : NO_EXTRA_DATA };
  }
}

function metaOf({ job, partyPlugins: plugins }: Plan, schema: DataSchema): ModelMeta {
  const { nn_define: nnDefine, loss, optimizer, trainer, dataset } = job;
  return { nnDefine, loss, optimizer, trainer, dataset, schema, plugins };
}
