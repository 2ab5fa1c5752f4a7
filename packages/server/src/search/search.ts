import { listOf, type DataSchema } from '#core';
import type { ServerContext } from '../run/context.js';
import type { Course, RunInputs, RunResult } from '../run/run.js';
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

  progress(): { round: number; rounds: number } | undefined {
    const progress = this.#contest?.standings.progress();
    return progress && { round: progress.trained, rounds: progress.planned };
  }

  async play(): Promise<RunResult> {
    const { context, inputs, origin } = this;
    if (!this.schema) {
      const { roster } = context.attendance;
      context.log.info(`Waiting for ${listOf(roster)} to join.`, { event: 'waiting', parties: roster });
      this.schema = await agreeOnData(context, inputs.agreement, (draft) => (this.schema = draft));
    }
    this.#contest = await Contest.open(context, { ...inputs, plan: origin.plan, origin, schema: this.schema });
    return this.#contest.play();
  }
}
