import { EntenteError, SILENT, type DataSchema, type Logger, type Measures, type ModelMeta, type Tensors } from '#core';
import {
  Evaluator,
  measuresOfTally,
  openData,
  Runtime,
  tallyLength,
  type DataSource,
  type Model,
  type OpenRequest,
} from '#trainers';
import type { Assignment } from '../coordination/session.js';
import type { RunContext } from './context.js';
import type { Plan } from './plan.js';
import { askForSum, type Totals } from './summing.js';
import type { TrainedRound } from './training.js';

type ValidationFile = Pick<OpenRequest<unknown>, 'path' | 'format'>;

/** The server's own validation data. */
export class ServerValidation {
  private constructor(
    private readonly plan: Plan,
    private readonly file: ValidationFile,
    private readonly runtime: Runtime,
  ) {}

  /** Reads the file once without a schema, so that a fault in it shows before any party joins. */
  static async open(plan: Plan, file: ValidationFile, log: Logger): Promise<ServerValidation> {
    const validation = new ServerValidation(plan, file, await Runtime.open());
    await validation.#read(undefined, log);
    return validation;
  }

  async measurer(meta: ModelMeta, model: Model): Promise<(weights: Tensors) => Promise<Measures>> {
    if (model.tensors.some(({ personal }) => personal)) {
      const advice =
        'Give validation data to the parties instead: `client --validate`, or `simulate --party-validate`.';
      throw new EntenteError(
        'job',
        `The server never has the personal layers, so it cannot validate the model. ${advice}`,
      );
    }
    const data = await (await this.#read(meta.schema, SILENT)).encode(meta.schema);
    const evaluator = new Evaluator({ meta, model, runtime: this.runtime, registry: this.plan.registry });
    return (weights) => evaluator.measure(weights, data);
  }

  close(): Promise<void> {
    return this.runtime.close();
  }

  #read(schema: DataSchema | undefined, log: Logger): Promise<DataSource> {
    const { job, registry, labels } = this.plan;
    return openData(job.dataset, registry, { ...this.file, labels, purpose: 'evaluate', schema, log });
  }
}

export interface PartyValidation {
  /** Over all parties' validation rows together, from sums. */
  readonly pooled: Measures;
  readonly own: Totals['own'];
}

/** Undefined if no party has validation data, or if the measures stay with the parties. */
export async function validateAtParties(
  context: RunContext,
  { round, meta, weights, savedState }: { round: number; meta: ModelMeta } & TrainedRound,
): Promise<PartyValidation | undefined> {
  const { plan, attendance, lobby, dispatcher, folder, log } = context;
  const validators = attendance.roster.filter((party) => lobby.habitsOf(party).validates);
  const [first, second] = validators;
  if (first === undefined) return undefined;
  const states = new Map(folder.progress?.states);
  const assign = (party: string): Assignment => {
    const stateRound = savedState.get(party) ? round : (states.get(party)?.last ?? 0);
    return { meta, weights, stage: { $case: 'validate', value: { round, stateRound } } };
  };
  const question = { ...attendance.validation(validators), label: `Validation of round ${round}`, assign };
  if (plan.job.privacy) {
    if (round === 1) log.info("Under privacy, the parties' validation measures stay in their own logs.");
    return dispatcher.ask(question, () => undefined);
  }
  const masked = plan.job.secure_aggregation && second !== undefined;
  if (plan.job.secure_aggregation && !masked && !lobby.habitsOf(first).sharesMeasures) {
    const advice = 'Set party_measures: true, if its policy allows, or have a second party validate.';
    if (round === 1)
      log.warn(`Only ${first} has validation data, so a sum would show its own measures and is not taken. ${advice}`);
    return undefined;
  }
  const totals = await askForSum(context, question, { length: tallyLength(meta.schema, plan.registry), masked });
  // It is all zeros if the only validators have come back without their files.
  if (!totals?.sums.some((sum) => sum !== 0)) return undefined;
  return { pooled: measuresOfTally(totals.sums, meta.schema, plan.registry), own: totals.own };
}
