import type { TaskRequest } from '#client';
import type { JsonObject, Tensors } from '#core';
import { present } from '#protocol';
import { joinFrozen } from '#trainers';
import type { AcceptedJob } from './accepted-job.js';
import type { NetParty } from './net-party.js';
import { RoundStates, type RoundStateSource } from './round-states.js';
import { TrainerCache } from './trainer-cache.js';
import type { TrainerContext } from './trainer-context.js';

/** What a task is about: the run or, in a search, one configuration of it. */
export interface Subject {
  readonly party: NetParty;
  readonly accepted: AcceptedJob;
  readonly states: RoundStates;
  readonly cache: TrainerCache;
  /** The final model is on the disk. */
  readonly noteDelivered: (summary: JsonObject) => Promise<void>;
}

/** Everything that a task on a model needs. */
export interface TaskContext extends Pick<TaskRequest, 'extra' | 'signal'> {
  readonly party: NetParty;
  readonly accepted: AcceptedJob;
  readonly net: TrainerContext;
  readonly states: RoundStateSource;
  /** The whole model, with what is frozen throughout. */
  readonly weights: Tensors;
  /** Of `weights`. */
  readonly digest: () => string;
}

export async function openTask(
  subject: Subject,
  { schema, constants, tensors, extra, signal }: TaskRequest,
): Promise<TaskContext> {
  const { party, accepted, states, cache } = subject;
  const net = await cache.trainer(party, accepted, present(schema, 'schema'));
  const weights = joinFrozen(net.trainer.model, constants, tensors);
  let known: string | undefined;
  const digest = (): string => (known ??= net.hasher.digest(weights, constants));
  return { party, accepted, net, states, weights, digest, extra, signal };
}
