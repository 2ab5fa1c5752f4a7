import { BUILT_IN, floatsOf, floatTensor, type Tensors } from '#core';
import { defineTrainer, loopSettings, mapValues, TrainingLoop, type Model } from '../engine/index.js';
import { SharedMean } from './shared-mean.js';

/**
 * SCAFFOLD (Karimireddy et al. 2020, option II). A party's control is its mean gradient in its last round. Each step
 * trades that for the mean of all parties' controls, which cancels the drift toward the party's own optimum.
 */
export const scaffold = defineTrainer({
  name: 'scaffold',
  version: BUILT_IN,
  settings: loopSettings,
  needs: ['plain-sgd'],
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
        const correction = difference(mean, own);
        const result = await loop.train(round, { feeds: { correction } });
        // A schedule can bring the rate to 0, and then the weights say nothing about the gradient.
        if (round.lr === 0) return { ...result, ...controls.write(round, own) };
        const meanStep = difference(round.weights, result.weights, { of: own, over: result.steps * round.lr });
        return { ...result, ...controls.write(round, difference(meanStep, correction)) };
      },
    };
  },
});

/** A personal layer has no control: nothing of it may leave the party. */
function controlsOf(model: Model): SharedMean {
  return new SharedMean(model.shared.filter(({ role }) => role === 'parameter'));
}

/** (a - b) / `over`, for each tensor that `of` names. */
function difference(a: Tensors, b: Tensors, { of = a, over = 1 } = {}): Tensors {
  return new Map(
    Array.from(of, ([name, { shape }]) => {
      const [left, right] = [floatsOf(a, name), floatsOf(b, name)];
      const values = new Float32Array(left.length);
      for (let i = 0; i < values.length; i++) values[i] = (left[i]! - right[i]!) / over;
      return [name, floatTensor(values, shape)];
    }),
  );
}
