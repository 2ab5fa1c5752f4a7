import { listOf, type DataSchema } from '#core';
import { agreeOnData } from '../../schema/server/agreement.js';
import { agreeOnPositive } from '../../schema/server/positive-class.js';
import type { ServerContext } from '../../training/server/context.js';
import type { Course, CourseProgress, RunInputs, RunResult } from '../../training/server/server.js';
import type { SearchOrigin } from './origin.js';
import { Contest } from './study.js';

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
