import { EntenteError, SILENT, type DataSchema, type Logger, type Measures, type ModelMeta, type Tensors } from '#core';
import { Evaluator, openData, Runtime, type DataSource, type Model, type OpenRequest } from '#trainers';
import type { Plan } from './plan.js';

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
