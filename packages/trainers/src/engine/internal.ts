export * from './index.js';
export { labelUse } from './losses/loss.js';
export { ENGINE_PLUGINS } from './plugins.js';
export { checkDefines, openTrainer, parseTrainer, type OpenTrainer, type TrainerOptions } from './training/open.js';
