import { SILENT, type DataSchema, type Logger, type Measures, type ModelMeta, type Tensors } from '#core';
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
import { askForSum } from './summing.js';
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

/** Measures over all parties' validation rows together, from sums. Undefined if no party has any. */
export async function validateAtParties(
  { plan, attendance, lobby, dispatcher, folder }: RunContext,
  { round, meta, weights, savedState }: { round: number; meta: ModelMeta } & TrainedRound,
): Promise<Measures | undefined> {
  const validators = attendance.roster.filter((party) => lobby.validates(party));
  if (validators.length === 0) return undefined;
  const states = new Map(folder.progress?.states);
  const assign = (party: string): Assignment => {
    const stateRound = savedState.get(party) ? round : (states.get(party)?.last ?? 0);
    return { meta, weights, stage: { $case: 'validate', value: { round, stateRound } } };
  };
  const question = { ...attendance.validation(validators), label: `Validation of round ${round}`, assign };
  const tally = await askForSum(dispatcher, question, tallyLength(meta.schema, plan.registry));
  // It is all zeros if the only validators have come back without their files.
  return tally?.some((sum) => sum !== 0) ? measuresOfTally(tally, meta.schema, plan.registry) : undefined;
}
