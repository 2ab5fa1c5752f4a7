import { BUILT_IN, floatTensor, type Tensor } from '#core';
import { mapValues } from '#engine';
import type { Model } from '../model/model.js';
import { TrainingLoop } from '../training/loop.js';
import { defineTrainer } from '../training/plugin.js';
import { loopSettings } from '../training/settings.js';
import { SharedMean } from './shared-mean.js';

/**
 * SCAFFOLD (Karimireddy et al. 2020, option II). A party's control is its mean gradient in its last round. Each step
 * trades that for the mean of all parties' controls, which cancels the drift toward the party's own optimum.
 */
export const scaffold = defineTrainer({
  name: 'scaffold',
  version: BUILT_IN,
  settings: loopSettings,
  needs: ['plain-sgd', 'averaging'],
  extras: (model) => controlsOf(model).extras,
  create(setup) {
    const controls = controlsOf(setup.model);
    const loop = new TrainingLoop<'correction'>(setup, {
      gradients: (gradients, { feeds }) =>
        mapValues(gradients, (gradient, name) => gradient.add(feeds.correction.get(name) ?? 0)),
    });
    return {
      async train(round) {
        const { own, mean } = controls.read(round);
        const correction = new Map(Array.from(mean, ([name, all]) => [name, difference(all, own.get(name)!)]));
        const result = await loop.train(round, { feeds: { correction } });
        const next = new Map(
          Array.from(own, ([name, old]) => {
            const over = result.rateSums.get(name)!;
            // With a rate of 0, or frozen, a weight says nothing about its gradient.
            if (over === 0) return [name, old];
            const meanStep = difference(round.weights.get(name)!, result.weights.get(name)!, over);
            return [name, difference(meanStep, correction.get(name)!)];
          }),
        );
        return { ...result, ...controls.write(round, next) };
      },
    };
  },
});

/** A personal layer has no control: nothing of it may leave the party. */
function controlsOf(model: Model): SharedMean {
  return new SharedMean(model.shared.filter(({ role }) => role === 'parameter'));
}

/** (a - b) / `over`, of float32 tensors. */
function difference(a: Tensor, b: Tensor, over = 1): Tensor {
  const [left, right] = [a.data as Float32Array, b.data as Float32Array];
  const values = new Float32Array(left.length);
  for (let i = 0; i < values.length; i++) values[i] = (left[i]! - right[i]!) / over;
  return floatTensor(values, a.shape);
}
