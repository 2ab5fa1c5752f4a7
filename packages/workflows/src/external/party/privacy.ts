import { floatsOf, floatTensor, noiseFor, SecretStream, type Job, type PrivacyCost, type Tensors } from '#core';
import type { ModelLayout, Paid } from '#trainers';

/** One round is one release of the whole update, in which all of the party's data is. */
export function plannedCostOf({ rounds, privacy }: Job): PrivacyCost {
  const { epsilon, delta, noise_multiplier: given } = privacy!;
  const run = { rate: 1, steps: rounds };
  return { ...run, noise: given ?? noiseFor({ ...run, epsilon: epsilon!, delta }) };
}

/**
 * The shared weights with their change clipped and noised, so that they hide whatever the script did. Two data sets can
 * give changes that are twice the bound apart, so the noise is scaled to that. Integers cannot be noised, and stay.
 */
export function privateWeights(
  model: ModelLayout,
  { base, trained }: { base: Tensors; trained: Tensors },
  { bound, paid }: { bound: number; paid: Paid },
): Tensors {
  const parameters = model.shared.filter(({ role }) => role === 'parameter');
  let squares = 0;
  for (const { name } of parameters) {
    const [from, to] = [floatsOf(base, name), floatsOf(trained, name)];
    for (let i = 0; i < from.length; i++) squares += (to[i]! - from[i]!) ** 2;
  }
  // A little less than the bound, so that rounding to float32 stays within it.
  const scale = Math.min(1, (bound * (1 - 2 ** -20)) / Math.sqrt(squares));
  const stream = new SecretStream(paid.key, 'update');
  const weights = new Map(trained);
  for (const { name, role, shape } of model.shared) {
    if (role !== 'parameter') {
      weights.set(name, base.get(name)!);
      continue;
    }
    const [from, to] = [floatsOf(base, name), floatsOf(trained, name)];
    // A server could send an infinity, and learn from where NaN then shows.
    const change = Number.isFinite(squares)
      ? from.map((value, i) => scale * (to[i]! - value))
      : new Float32Array(from.length);
    stream.addNoise(change, 2 * bound * paid.noise);
    weights.set(
      name,
      floatTensor(
        change.map((value, i) => from[i]! + value),
        shape,
      ),
    );
  }
  return weights;
}
