import { BUILT_IN, type EntenteError, type Job, type Registry } from '#core';
import { misfit } from '../graph/shapes.js';
import { parseNet, type Layer } from '../net/define.js';

/** The built-in layers that have tensors and no rule. A user's layer shows its tensors only once it meets data. */
const UNCOVERED = /BatchNorm|ConvTranspose|^(PReLU|RNN|LSTM|GRU)$/;

export function uncovered({ plugin }: Layer): EntenteError {
  return misfit(
    plugin.name.includes('BatchNorm')
      ? "privacy cannot cover it, because it mixes a batch's rows and keeps their statistics. Use GroupNorm or LayerNorm, or freeze it."
      : "privacy cannot clip this layer's gradient row by row. It covers Linear, Conv1d, Conv2d, Embedding, LayerNorm and GroupNorm: use those, or freeze this one.",
  );
}

function firstUncovered(layers: readonly Layer[]): Layer | undefined {
  const isUncovered = ({ frozen, plugin }: Layer): boolean =>
    !frozen && plugin.version === BUILT_IN && UNCOVERED.test(plugin.name);
  return layers.map((layer) => (isUncovered(layer) ? layer : firstUncovered(layer.children))).find(Boolean);
}

export function checkPrivateNet(net: readonly Layer[]): void {
  const layer = firstUncovered(net);
  if (layer) throw misfit(`${layer.place}: ${uncovered(layer).message}`);
}

/** Refuses what is known not to go with the job's `privacy` before any data is. */
export function checkPrivateJob(job: Job, registry: Registry): void {
  checkPrivateNet(parseNet(job.nn_define, registry));
  if (job.trainer.shuffle === false)
    throw misfit('trainer.shuffle: under privacy each batch is a secret random sample of the rows. Remove the key.');
}
