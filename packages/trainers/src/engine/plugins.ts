import type { Plugin } from '#core';
import { ACTIVATIONS } from './layers/activations.js';
import { CONVOLUTIONS } from './layers/convolution.js';
import { DENSE_LAYERS } from './layers/dense.js';
import { DROPOUT_LAYERS } from './layers/dropout.js';
import { NORMALIZATIONS } from './layers/normalization.js';
import { POOLING_LAYERS } from './layers/pooling.js';
import { RECURRENT_LAYERS } from './layers/recurrent.js';
import { RESIZING_LAYERS } from './layers/resizing.js';
import { SHAPING_LAYERS } from './layers/shaping.js';
import { LOSSES } from './losses/built-in.js';
import { OPTIMIZERS } from './optimizers/built-in.js';
import { SCHEDULES } from './optimizers/schedules.js';
import { fedavg } from './training/fedavg.js';

export const ENGINE_PLUGINS: readonly Plugin[] = [
  ...DENSE_LAYERS,
  ...ACTIVATIONS,
  ...CONVOLUTIONS,
  ...POOLING_LAYERS,
  ...RESIZING_LAYERS,
  ...NORMALIZATIONS,
  ...DROPOUT_LAYERS,
  ...RECURRENT_LAYERS,
  ...SHAPING_LAYERS,
  ...LOSSES,
  ...OPTIMIZERS,
  ...SCHEDULES,
  fedavg,
];
