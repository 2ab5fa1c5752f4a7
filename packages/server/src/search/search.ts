import { listOf, type DataSchema } from '#core';
import type { ServerContext } from '../run/context.js';
import { agreeOnPositive } from '../run/positive-class.js';
import type { Course, CourseProgress, RunInputs, RunResult } from '../run/run.js';
import { agreeOnData } from '../run/setup.js';
import { Contest } from './contest.js';
import type { SearchOrigin } from './origin.js';

/** The course of a search: agree on the data, hold the contest, and hand its winner over. */
export class Search implements Course {
  schema: DataSchema | undefined;
  #contest: Contest | undefined;

  constructor(
    private readonly context: ServerContext,
    private readonly inputs: RunInputs,
    private readonly origin: SearchOrigin,
  ) {
    this.schema = origin.schema;
  }

  progress(): CourseProgress | undefined {
    return this.#contest?.progress();
  }

  async play(): Promise<RunResult> {
    const { context, inputs, origin } = this;
    if (!this.schema) {
      const { roster } = context.attendance;
      context.log.info(`Waiting for ${listOf(roster)} to join.`, { event: 'waiting', parties: roster });
      const agreed = await agreeOnData(context, inputs.agreement, (draft) => (this.schema = draft));
      this.schema = await agreeOnPositive(context, agreed, inputs.validation);
    }
    this.#contest = await Contest.open(context, { ...inputs, origin, schema: this.schema });
    return this.#contest.play();
  }
}
