import { Registry, type Plugin } from '#core';
import { ALGORITHM_PLUGINS } from './algorithms/internal.js';
import { CALLBACK_PLUGINS } from './callbacks/built-ins.js';
import { DATA_PLUGINS } from './data/internal.js';
import { ENGINE_PLUGINS } from './engine/internal.js';
import { INFERENCE_PLUGINS } from './inference/internal.js';
import { pipeline } from './pipeline/internal.js';

/** The built-in plugins and the user's. */
export function createRegistry(userPlugins: readonly Plugin[] = []): Registry {
  return new Registry([
    ...ENGINE_PLUGINS,
    ...ALGORITHM_PLUGINS,
    pipeline,
    ...CALLBACK_PLUGINS,
    ...DATA_PLUGINS,
    ...INFERENCE_PLUGINS,
    ...userPlugins,
  ]);
}
