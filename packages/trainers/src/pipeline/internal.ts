export * from './index.js';
export { Sweeper } from '../engine/runtime/garbage.js';
export { free, type Answer } from '../engine/runtime/thread-messages.js';
export type { StageLink, StageOrder, StageTerms, StageWorkers } from './link.js';
export { pipeline } from './pipeline.js';
export { Stage } from './stage.js';
