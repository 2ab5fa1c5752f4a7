import {
  EntenteError,
  formatShape,
  isRecord,
  quote,
  sameShape,
  sizeOf,
  type Tensor,
  type Tensors,
  type TensorSpec,
} from '#core';
import { Model } from '../model/model.js';
import type { ExtraSpec, TrainResult } from './plugin.js';

/** The result with its tensors in their declared order. A plugin in plain JavaScript can return anything. */
export function checkResult(result: TrainResult, model: Model, declared: readonly ExtraSpec[]): TrainResult {
  if (!isRecord(result) || typeof result.loss !== 'number' || !isMap(result.weights)) {
    throw new EntenteError('plugin', 'its result lacks weights (a Map) or loss (a number). Return both from train.');
  }
  const { loss, optimizerState, state, measures, summary } = result;
  if (state && !(isMap(state.tensors) && isRecord(state.values))) {
    throw new EntenteError('plugin', 'its state is not { tensors, values }. Return a Map and an object.');
  }
  const odd = Object.entries(measures ?? {}).find(([, value]) => typeof value !== 'number');
  if (odd) throw new EntenteError('plugin', `its measure ${quote(odd[0])} is not a number. Put it in the summary.`);
  const sent = model.tensors.filter(({ name, frozen }) => !frozen || result.weights.has(name));
  const weights = inOrder(result.weights, sent, 'weights');
  const extras = inOrder(result.extras ?? new Map(), declared, 'extras');
  return { weights, loss, optimizerState, state, extras, measures, summary };
}

function isMap(value: unknown): boolean {
  return value instanceof Map;
}

function inOrder(tensors: Tensors, specs: readonly TensorSpec[], what: string): Tensors {
  const ordered = new Map<string, Tensor>();
  for (const { name, dtype, shape } of specs) {
    const tensor = tensors.get(name);
    if (tensor?.dtype !== dtype || !sameShape(tensor.shape, shape) || tensor.data.length !== sizeOf(shape)) {
      throw new EntenteError(
        'plugin',
        `its ${what} lack ${quote(name)} as ${dtype} ${formatShape(shape)}. Return it so.`,
      );
    }
    ordered.set(name, tensor);
  }
  const undeclared = [...tensors.keys()].find((name) => !ordered.has(name));
  if (undeclared === undefined) return ordered;
  throw new EntenteError(
    'plugin',
    `its ${what} hold ${quote(undeclared)}, which is not declared. Remove it, or declare it in extras.`,
  );
}
