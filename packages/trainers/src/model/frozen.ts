import { EntenteError, layoutFault, specsOf, type ModelTensor, type Tensors } from '#core';
import { frozenNames, type ModelLayout } from './layout.js';

/**
 * Parts a model's weights into those that are frozen and the rest, without copying. For those that stay frozen
 * throughout a run, give the model in which every layer is unfrozen that a callback can unfreeze.
 */
export function splitFrozen(model: Pick<ModelLayout, 'tensors'>, weights: Tensors): { frozen: Tensors; rest: Tensors } {
  const names = frozenNames(model);
  return {
    frozen: new Map([...weights].filter(([name]) => names.has(name))),
    rest: new Map([...weights].filter(([name]) => !names.has(name))),
  };
}

/** The whole weights again, in the model's order. Throws if the parts are not those that `splitFrozen` gives. */
export function joinFrozen({ tensors }: Pick<ModelLayout, 'tensors'>, frozen: Tensors, rest: Tensors): Tensors {
  const expected = (isFrozen: boolean): ModelTensor[] => tensors.filter((tensor) => tensor.frozen === isFrozen);
  const fault = layoutFault(specsOf(frozen), expected(true)) ?? layoutFault(specsOf(rest), expected(false));
  if (fault) throw new EntenteError('protocol', `The weights do not fit the job's model: ${fault}.`);
  return new Map(tensors.map((tensor) => [tensor.name, (tensor.frozen ? frozen : rest).get(tensor.name)!]));
}
