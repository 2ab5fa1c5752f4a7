import type { Plugin } from '#core';
import { ACTIVATIONS } from './layers/activations.js';
import { DENSE_LAYERS } from './layers/dense.js';
import { SHAPING_LAYERS } from './layers/shaping.js';
import { LOSSES } from './losses/built-in.js';
import { OPTIMIZERS } from './optimizers/built-in.js';
import { SCHEDULES } from './optimizers/schedules.js';
import { fedavg } from './training/fedavg.js';

export const ENGINE_PLUGINS: readonly Plugin[] = [
  ...DENSE_LAYERS,
  ...ACTIVATIONS,
  ...SHAPING_LAYERS,
  ...LOSSES,
  ...OPTIMIZERS,
  ...SCHEDULES,
  fedavg,
];
