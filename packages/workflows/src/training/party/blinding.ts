import { randomBytes } from 'node:crypto';
import { totalsResult, type Contribution, type LocalResult } from '#client';
import { floatsOf, floatTensor, type Tensors } from '#core';
import type { ModelLayout } from '#trainers';

/** Secret numbers, uniform between -1 and 1. */
export function secretFactors(count: number): Float64Array {
  const bytes = randomBytes(4 * count);
  return Float64Array.from({ length: count }, (_, i) => bytes.readInt32LE(4 * i) / 2 ** 31);
}

/**
 * Where a retaken round starts: each shared parameter is moved by a secret part, of either sign, of what the round
 * itself moves it by. So the shift is as large as the update that it hides, has a mean of zero, and spares what is frozen.
 */
export function shiftedWeights(model: ModelLayout, start: Tensors, trained: Tensors): Tensors {
  const shifted = new Map(start);
  for (const { name, shape, role } of model.shared) {
    if (role !== 'parameter' || !trained.has(name)) continue;
    const [from, to] = [floatsOf(start, name), floatsOf(trained, name)];
    const factors = secretFactors(from.length);
    const values = from.map((value, i) => value + factors[i]! * (to[i]! - value));
    shifted.set(name, floatTensor(values, shape));
  }
  return shifted;
}

/** Pairs of a count and a sum, of which the server needs only the ratios. A retake gives each pair a secret weight. */
export function averagesResult(data: Float64Array, place: Parameters<typeof totalsResult>[1]): LocalResult {
  const result = totalsResult(data, place);
  const blinded = (): Promise<Contribution> => {
    const factors = secretFactors(data.length / 2);
    const weighted = data.map((value, i) => value * (1 + factors[i >> 1]! / 2));
    return Promise.resolve(averagesResult(weighted, place).masked());
  };
  return { ...result, masked: () => ({ ...result.masked(), blinded }) };
}
