export * from './index.js';
export { labelUse } from './losses/loss.js';
export { Optimizer } from './optimizers/optimizer.js';
export { parseSchedule } from './optimizers/schedules.js';
export { ENGINE_PLUGINS } from './plugins.js';
export type { Charge } from './privacy/guard.js';
export type { EpochReport, StepsReport, TrainingObserver } from './training/observer.js';
export { checkDefines, openTrainer, parseTrainer, type OpenTrainer, type TrainerOptions } from './training/open.js';
export { onnxFrame, type OnnxFrame } from './net/export.js';
