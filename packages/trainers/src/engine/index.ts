export { z } from 'zod';
export { concat, mapValues, stack, where, withGradient } from './graph/functions.js';
export { gradients } from './graph/gradients.js';
export { Graph } from './graph/graph.js';
export type { ElementType } from './graph/node.js';
export type { Operand, Value, Values } from './graph/value.js';
export { defineLayer, type Initial, type LayerContext, type LayerPlugin, type Signal } from './layers/plugin.js';
export type { BatchLoss } from './losses/loss.js';
export { defineLoss, type LossContext, type LossPlugin, type WeightedTerms } from './losses/plugin.js';
export { batchTensors, type Batch } from './net/batch.js';
export type { ForwardOptions, Model, Pass } from './net/model.js';
export { Predictor, type Prediction } from './net/predictor.js';
export type { LayerSummary } from './net/survey.js';
export type { ModelTensor } from './net/trace.js';
export type { LoopStep } from './onnx/encode-loop.js';
export type { Optimizer, OptimizerStep } from './optimizers/optimizer.js';
export {
  defineOptimizer,
  type OptimizerContext,
  type OptimizerPlugin,
  type ParameterStep,
} from './optimizers/plugin.js';
export { defineSchedule, type ScheduleContext, type SchedulePlugin } from './optimizers/schedules.js';
export type { Program } from './runtime/program.js';
export type { Runtime, RuntimeOptions } from './runtime/runtime.js';
export type { Batches } from './training/batches.js';
export type {
  Callback,
  CallbackAnswer,
  CallbackSetup,
  Decision,
  EpochEnd,
  Moment,
  RoundEnd,
} from './training/callback.js';
export type { CourseResult, EpochTerms, EpochUnderWay, EpochWork } from './training/course.js';
export { Epochs, type Epoch, type StepWork } from './training/epochs.js';
export { TrainingLoop, type LoopOptions, type LoopResult } from './training/loop.js';
export { defineTrainer } from './training/plugin.js';
export type {
  ExtraSpec,
  Need,
  PredictRequest,
  Round,
  Trainer,
  TrainerPlugin,
  TrainerSetup,
  TrainRequest,
  TrainResult,
} from './training/plugin.js';
export { loopSettings, type LoopSettings } from './training/settings.js';
export type { Step, StepHooks } from './training/step.js';
