export { Optimizer } from '../engine/optimizers/optimizer.js';
export { Sweeper } from '../engine/runtime/garbage.js';
export { free, type Answer } from '../engine/runtime/thread-messages.js';
export type { StageLink, StageOrder, StageWorkers } from './link.js';
export { pipeline } from './pipeline.js';
export { pipelineSettings } from './settings.js';
export { Stage } from './stage.js';
