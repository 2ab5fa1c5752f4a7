import { fedadagrad } from './fedadagrad.js';
import { fedadam } from './fedadam.js';
import { fedavg } from './fedavg.js';
import { fedavgm } from './fedavgm.js';
import { fedyogi } from './fedyogi.js';
import { krum } from './krum.js';
import { median } from './median.js';
import type { StrategyPlugin } from './strategy.js';
import { trimmedMean } from './trimmed-mean.js';

export const STRATEGIES: readonly StrategyPlugin[] = [
  fedavg,
  fedavgm,
  fedadam,
  fedyogi,
  fedadagrad,
  median,
  trimmedMean,
  krum,
];
