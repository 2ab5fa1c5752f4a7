import { z } from 'zod';
import { BUILT_IN } from '#core';
import { fraction, implementationFlag, nonNegative, onlyDefault, type Value } from '#engine';
import { defineOptimizer, type OptimizerPlugin, type ParameterStep } from './plugin.js';

const flag = z.boolean().default(false);
const beta = z.number().min(0).lt(1);
const moments = { betas: z.tuple([beta, beta]).default([0.9, 0.999]), eps: nonNegative.default(1e-8) };

/** The keys that all of PyTorch's optimizers have. */
function keys(lr: number, weightDecay = 0) {
  const switches = {
    foreach: implementationFlag,
    fused: implementationFlag,
    capturable: implementationFlag,
    differentiable: onlyDefault(false),
  };
  return { lr: nonNegative.default(lr), weight_decay: nonNegative.default(weightDecay), ...switches };
}

/** The gradient with L2 weight decay. */
function decayed({ weight, gradient }: ParameterStep, decay: number): Value {
  return decay === 0 ? gradient : gradient.add(weight.mul(decay));
}

function average(sample: Value, kept: number): (previous: Value) => Value {
  return (previous) => previous.mul(kept).add(sample.mul(1 - kept));
}

interface AdamSettings {
  readonly betas: readonly [number, number];
  readonly weight_decay: number;
  readonly decoupled_weight_decay: boolean;
}

/** What Adam and its kin share: weight decay of either kind, and the two moving averages. */
function adamMoments(parameter: ParameterStep, settings: AdamSettings, lr: Value) {
  const decoupled = settings.decoupled_weight_decay && settings.weight_decay > 0;
  const gradient = decayed(parameter, decoupled ? 0 : settings.weight_decay);
  return {
    gradient,
    weight: decoupled ? parameter.weight.mul(lr.mul(-settings.weight_decay).add(1)) : parameter.weight,
    mean: parameter.state('exp_avg', average(gradient, settings.betas[0])),
    square: parameter.state('exp_avg_sq', average(gradient.square(), settings.betas[1])),
  };
}

const sgd = defineOptimizer({
  name: 'SGD',
  version: BUILT_IN,
  settings: z
    .strictObject({ ...keys(1e-3), momentum: nonNegative.default(0), dampening: z.number().default(0), nesterov: flag })
    .refine(
      (s) => !s.nesterov || (s.momentum > 0 && s.dampening === 0),
      'nesterov needs a momentum above 0 and no dampening.',
    ),
  rule({ settings: { momentum, dampening, nesterov, weight_decay }, lr, perStep }) {
    const share = dampening === 0 ? 1 : perStep(({ step }) => (step === 1 ? 1 : 1 - dampening));
    return (parameter) => {
      const gradient = decayed(parameter, weight_decay);
      if (momentum === 0) return parameter.weight.sub(gradient.mul(lr));
      const buffer = parameter.state('momentum_buffer', (previous) => previous.mul(momentum).add(gradient.mul(share)));
      return parameter.weight.sub((nesterov ? gradient.add(buffer.mul(momentum)) : buffer).mul(lr));
    };
  },
});

function adam(name: string, { decay, decoupled }: { decay: number; decoupled: boolean }): OptimizerPlugin {
  return defineOptimizer({
    name,
    version: BUILT_IN,
    settings: z.strictObject({
      ...keys(1e-3, decay),
      ...moments,
      amsgrad: flag,
      decoupled_weight_decay: z.boolean().default(decoupled),
    }),
    rule({ settings, lr, perStep }) {
      const [b1, b2] = settings.betas;
      // The second bias correction is moved into these two numbers, which saves a pass over every tensor.
      const size = perStep(({ step, lr }) => (lr * Math.sqrt(1 - b2 ** step)) / (1 - b1 ** step));
      const eps = perStep(({ step }) => settings.eps * Math.sqrt(1 - b2 ** step));
      return (parameter) => {
        const { weight, mean, square } = adamMoments(parameter, settings, lr);
        const bound = settings.amsgrad ? parameter.state('max_exp_avg_sq', (most) => most.maximum(square)) : square;
        return weight.sub(mean.div(bound.sqrt().add(eps)).mul(size));
      };
    },
  });
}

const adamax = defineOptimizer({
  name: 'Adamax',
  version: BUILT_IN,
  settings: z.strictObject({ ...keys(2e-3), ...moments }),
  rule({ settings: { betas, eps, weight_decay }, perStep }) {
    const size = perStep(({ step, lr }) => lr / (1 - betas[0] ** step));
    return (parameter) => {
      const gradient = decayed(parameter, weight_decay);
      const mean = parameter.state('exp_avg', average(gradient, betas[0]));
      const norm = parameter.state('exp_inf', (previous) => previous.mul(betas[1]).maximum(gradient.abs().add(eps)));
      return parameter.weight.sub(mean.div(norm).mul(size));
    };
  },
});

const nadam = defineOptimizer({
  name: 'NAdam',
  version: BUILT_IN,
  settings: z.strictObject({
    ...keys(2e-3),
    ...moments,
    momentum_decay: nonNegative.default(4e-3),
    decoupled_weight_decay: flag,
  }),
  rule({ settings, lr, perStep }) {
    const [b1, b2] = settings.betas;
    const mu = (step: number): number => b1 * (1 - 0.5 * 0.96 ** (step * settings.momentum_decay));
    const muProduct = (step: number): number => {
      let product = 1;
      for (let i = 1; i <= step && product > Number.EPSILON; i++) product *= mu(i);
      return product;
    };
    const ofGradient = perStep(({ step, lr }) => (lr * (1 - mu(step))) / (1 - muProduct(step)));
    const ofMean = perStep(({ step, lr }) => (lr * mu(step + 1)) / (1 - muProduct(step + 1)));
    const correction = perStep(({ step }) => 1 / (1 - b2 ** step));
    return (parameter) => {
      const { weight, gradient, mean, square } = adamMoments(parameter, settings, lr);
      return weight.sub(
        gradient.mul(ofGradient).add(mean.mul(ofMean)).div(square.mul(correction).sqrt().add(settings.eps)),
      );
    };
  },
});

const radam = defineOptimizer({
  name: 'RAdam',
  version: BUILT_IN,
  settings: z.strictObject({ ...keys(1e-3), ...moments, decoupled_weight_decay: flag }),
  rule({ settings, lr, perStep }) {
    const [b1, b2] = settings.betas;
    const limit = 2 / (1 - b2) - 1;
    /** 0 in the first steps, while the variance is not yet tractable and the step is plain momentum. */
    const rectifier = (step: number): number => {
      const rho = limit - (2 * step * b2 ** step) / (1 - b2 ** step);
      return rho > 5
        ? Math.sqrt(((rho - 4) * (rho - 2) * limit * (1 - b2 ** step)) / ((limit - 4) * (limit - 2) * rho))
        : 0;
    };
    const size = perStep(({ step, lr }) => (lr * (rectifier(step) || 1)) / (1 - b1 ** step));
    const adaptive = perStep(({ step }) => Math.sign(rectifier(step)));
    const floor = perStep(({ step }) => (rectifier(step) > 0 ? settings.eps : 1));
    return (parameter) => {
      const { weight, mean, square } = adamMoments(parameter, settings, lr);
      return weight.sub(mean.div(square.sqrt().mul(adaptive).add(floor)).mul(size));
    };
  },
});

const rmsprop = defineOptimizer({
  name: 'RMSprop',
  version: BUILT_IN,
  settings: z.strictObject({
    ...keys(1e-2),
    alpha: fraction.default(0.99),
    eps: moments.eps,
    momentum: nonNegative.default(0),
    centered: flag,
  }),
  rule:
    ({ settings: { alpha, eps, momentum, centered, weight_decay }, lr }) =>
    (parameter) => {
      const gradient = decayed(parameter, weight_decay);
      const square = parameter.state('square_avg', average(gradient.square(), alpha));
      const variance = centered
        ? square.sub(parameter.state('grad_avg', average(gradient, alpha)).square()).relu()
        : square;
      const scaled = gradient.div(variance.sqrt().add(eps));
      const move =
        momentum > 0 ? parameter.state('momentum_buffer', (previous) => previous.mul(momentum).add(scaled)) : scaled;
      return parameter.weight.sub(move.mul(lr));
    },
});

const adagrad = defineOptimizer({
  name: 'Adagrad',
  version: BUILT_IN,
  settings: z.strictObject({
    ...keys(1e-2),
    lr_decay: nonNegative.default(0),
    initial_accumulator_value: nonNegative.default(0),
    eps: nonNegative.default(1e-10),
  }),
  rule({ settings, perStep }) {
    const size = perStep(({ step, lr }) => lr / (1 + (step - 1) * settings.lr_decay));
    return (parameter) => {
      const gradient = decayed(parameter, settings.weight_decay);
      const sum = parameter.state(
        'sum',
        (previous) => previous.add(gradient.square()),
        settings.initial_accumulator_value,
      );
      return parameter.weight.sub(gradient.div(sum.sqrt().add(settings.eps)).mul(size));
    };
  },
});

const adadelta = defineOptimizer({
  name: 'Adadelta',
  version: BUILT_IN,
  settings: z.strictObject({ ...keys(1), rho: fraction.default(0.9), eps: nonNegative.default(1e-6) }),
  rule:
    ({ settings: { rho, eps, weight_decay }, lr }) =>
    (parameter) => {
      const gradient = decayed(parameter, weight_decay);
      const deviation = parameter.state('square_avg', average(gradient.square(), rho)).add(eps).sqrt();
      let move = gradient;
      parameter.state('acc_delta', (previous) => {
        move = previous.add(eps).sqrt().div(deviation).mul(gradient);
        return average(move.square(), rho)(previous);
      });
      return parameter.weight.sub(move.mul(lr));
    },
});

export const OPTIMIZERS = [
  sgd,
  adam('Adam', { decay: 0, decoupled: false }),
  adam('AdamW', { decay: 1e-2, decoupled: true }),
  adamax,
  nadam,
  radam,
  rmsprop,
  adagrad,
  adadelta,
];
