import type { Plugin } from '#core';
import { fedavg } from './fedavg.js';

export const STRATEGIES: readonly Plugin[] = [fedavg];
