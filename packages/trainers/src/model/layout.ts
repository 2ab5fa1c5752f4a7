import { Random, type ModelTensor, type Tensors } from '#core';

/**
 * A model as named tensors, each of them trained, frozen or personal. That is all that it takes to start, send, merge
 * and store its weights. `Model` adds a forward pass on graphs.
 */
export interface ModelLayout {
  /** In the order in which they are sent, stored and hashed. */
  readonly tensors: readonly ModelTensor[];
  /** The tensors that a party sends back: those that are neither frozen nor personal. */
  readonly shared: readonly ModelTensor[];
  /** The parameters that are not frozen. */
  readonly trainable: readonly ModelTensor[];
  /** The weights of a run without `initial_weights`. */
  initialWeights(random: Random): Tensors;
  /** @internal The first weights of a run from those `given`. Throws if they do not fit. */
  warmWeights(given: Tensors, random: Random): Tensors;
  /** @internal Whether `warmWeights` draws a tensor of this name afresh. */
  isRedrawn(name: string): boolean;
  /** @internal Whether it draws any afresh. The earlier run's optimizers and other state then do not apply. */
  readonly reinitializes: boolean;
}

export function sharedTensors(tensors: readonly ModelTensor[]): ModelTensor[] {
  return tensors.filter(({ frozen, personal }) => !frozen && !personal);
}

export function trainableTensors(tensors: readonly ModelTensor[]): ModelTensor[] {
  return tensors.filter(({ role, frozen }) => role === 'parameter' && !frozen);
}

/** The tensors that each party trains for itself, and of which the server has only the first values. */
export function personalTensors(tensors: readonly ModelTensor[]): ModelTensor[] {
  return tensors.filter(({ frozen, personal }) => personal && !frozen);
}

export function frozenNames({ tensors }: Pick<ModelLayout, 'tensors'>): Set<string> {
  return new Set(tensors.flatMap(({ name, frozen }) => (frozen ? name : [])));
}
