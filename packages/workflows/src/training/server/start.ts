import { canonicalJson, listOf, NO_EXTRA_DATA, Random, within, type DataSchema, type ModelMeta } from '#core';
import type { Model } from '#trainers';
import type { RunContext } from './context.js';
import type { Plan } from './plan.js';
import type { Position } from './rounds.js';
import type { WarmStart } from './warm-start.js';

export function metaOf({ job, partyPlugins: plugins }: Plan, schema: DataSchema): ModelMeta {
  const { nn_define: nnDefine, loss, optimizer, trainer, dataset } = job;
  return { nnDefine, loss, optimizer, trainer, dataset, schema, plugins };
}

/** The model before the first round. */
export function firstPosition({ plan: { job }, log }: RunContext, model: Model, warm: WarmStart | undefined): Position {
  const random = new Random(job.seed, 'initial weights');
  const weights = warm
    ? within(`initial_weights: ${warm.path}`, () => model.warmWeights(warm.weights, random))
    : model.initialWeights(random);
  const drawn = model.tensors
    .filter(({ name, role, frozen }) => frozen && role === 'parameter' && (!warm || model.isRedrawn(name)))
    .map(({ name }) => name);
  if (drawn.length > 0) {
    log.warn(
      `Frozen layers start from weights that nothing has trained: ${listOf(drawn, 4)}. Give initial_weights, or remove frozen.`,
    );
  }
  const keepsState = !model.reinitializes && warm?.checkpoint?.notes.strategy === canonicalJson(job.strategy);
  return { round: 0, lossHistory: [], weights, extra: keepsState ? warm.checkpoint.extra : NO_EXTRA_DATA };
}
