import type { Checkpoint, JsonObject, ModelMeta, Registry } from '#core';
import type { TrainerPlugin } from '../training/plugin.js';

/**
 * For a checkpoint's notes: whether the user's trainer scores rows in its own way. If it does not, the model can be used
 * without that plugin. `declared` is the parties' word, for a server that lacks the trainer.
 */
export function predictionNote({ trainer, plugins }: ModelMeta, registry: Registry, declared?: boolean): JsonObject {
  if (!plugins.some(({ kind }) => kind === 'trainer')) return {};
  const plugin = registry.find<TrainerPlugin>('trainer', trainer.name);
  const predicts = plugin ? plugin.predict !== undefined : declared;
  return predicts === undefined ? {} : { trainer_predicts: predicts };
}

/** Whether the model's scores may be its trainer's and not its net's. */
export function trainerMayPredict({ meta, notes }: Checkpoint, registry: Registry): boolean {
  const plugin = registry.find<TrainerPlugin>('trainer', meta.trainer.name);
  return notes.trainer_predicts === true || (plugin ? plugin.predict !== undefined : notes.trainer_predicts !== false);
}
