import type { Plugin } from '#core';
import { fedprox } from './fedprox.js';
import { scaffold } from './scaffold.js';

export * from './index.js';
export { SHARED } from './shared-mean.js';

export const ALGORITHM_PLUGINS: readonly Plugin[] = [fedprox, scaffold];
