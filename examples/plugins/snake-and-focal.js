// A layer and a loss, each written as its forward pass. Entente derives the gradients and the ONNX export.
import { defineLayer, defineLoss, z } from 'entente/trainers';

// Snake (Ziyin et al. 2020): x + sin(ax)^2 / a, with one trained frequency for each feature.
const snake = defineLayer({
  name: 'Snake',
  version: '1.0.0',
  settings: z.strictObject({ frequency: z.number().positive().default(1) }),
  forward(x, { settings, parameter }) {
    const a = parameter('frequency', [x.shape.at(-1)], settings.frequency);
    return x.add(x.mul(a).sin().square().div(a));
  },
});

// Focal loss (Lin et al. 2017): cross-entropy in which rows that are already right count for less.
const focal = defineLoss({
  name: 'FocalLoss',
  version: '1.0.0',
  settings: z.strictObject({ gamma: z.number().min(1).default(2) }),
  labels: 'classes',
  expects: 'logits',
  forward(output, target, { settings }) {
    const logP = output.logSoftmax(1).mul(target).sum(1);
    return logP.exp().neg().add(1).pow(settings.gamma).mul(logP).neg();
  },
});

export default [snake, focal];
