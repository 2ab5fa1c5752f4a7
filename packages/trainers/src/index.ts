export { SHARED, SharedMean } from './algorithms/shared-mean.js';
export { createRegistry } from './built-ins.js';
export { checkTrainerCallbacks } from './callbacks/check.js';
export { allTrainerEntries, planCallbacks, refuseValidation } from './callbacks/entries.js';
export { requireTrainable } from './callbacks/epoch-callbacks.js';
export {
  callbackAction,
  describeAction,
  lrFactorOf,
  Panel,
  panelState,
  type CallbackAction,
  type PanelState,
  type Verdict,
} from './callbacks/panel.js';
export { defineCallback, type CallbackPlugin, type Watch } from './callbacks/plugin.js';
export { liesIn, reachOf, STEERING_TALLY, tensorsOf, type Reach } from './callbacks/reach.js';
export {
  NO_STEERING,
  openSteeredTrainer,
  withoutSteering,
  type SteeredResult,
  type SteeredTrainer,
  type Steering,
} from './callbacks/steered-trainer.js';
export { checkCombination } from './combination.js';
export { encodeNpz, LARGEST_NPZ_BYTES, lengthOf, type NpzArray } from './debug/npz.js';
export { Probe, type ProbedStep } from './debug/probe.js';
export { sampleSteps, type RoundDump } from './debug/sampling.js';
export { exportOnnx, fitsOnnx, hasThreshold, onnxHead, prepareOnnxExport, type OnnxExport } from './export/onnx.js';
export { Evaluator, type Trial } from './inference/evaluator.js';
export { coarseInputWarning, inferenceConfig, labelDict } from './inference/inference-config.js';
export { diagnosticsSchema } from './inference/metrics/diagnostics.js';
export { directionOf, directionsFor, isBetter } from './inference/metrics/directions.js';
export {
  defineMetric,
  type Direction,
  type Meter,
  type MetricPlugin,
  type MetricValues,
  type ScoredRows,
} from './inference/metrics/metric.js';
export { predictionNote, trainerMayPredict } from './inference/own-predict.js';
export { csvCell, predictionsAsCsv } from './inference/prediction-csv.js';
export type { Outcome, RowPrediction } from './inference/prediction.js';
export { checkPartyJob, rehearse, type Rehearsal, type RehearsalOptions } from './inference/rehearsal.js';
export { Sampler, samplesSchema } from './inference/samples.js';
export { starterJob } from './inference/starter/job-text.js';
export { starterForPictures } from './inference/starter/pictures.js';
export { studyTable } from './inference/starter/study.js';
export { evaluationOfTally, tallyLength, useMetrics, type Evaluation } from './inference/tally.js';
export {
  shortened,
  standingThreshold,
  startingThreshold,
  thresholdByLoss,
  thresholdingOf,
  type Thresholding,
} from './inference/threshold.js';
export {
  rebuild,
  requirePersonalLayers,
  TrainedModel,
  type DataOptions,
  type LoadOptions,
  type PredictOptions,
  type SceneOptions,
} from './inference/trained-model.js';
export { labelUse, type BatchLoss } from './losses/loss.js';
export { defineLoss, type LossContext, type LossPlugin, type WeightedTerms } from './losses/plugin.js';
export { batchTensors, type Batch } from './model/batch.js';
export { Model, type ForwardOptions, type Pass } from './model/model.js';
export { Predictor, type Prediction } from './model/predictor.js';
export { Optimizer, type OptimizerStep } from './optimizers/optimizer.js';
export {
  defineOptimizer,
  type OptimizerContext,
  type OptimizerPlugin,
  type ParameterStep,
} from './optimizers/plugin.js';
export { defineSchedule, parseSchedule, type ScheduleContext, type SchedulePlugin } from './optimizers/schedules.js';
export type { StageCommand, StageConnection, StageOptions, StageWorkers } from './pipeline/connection.js';
export { openPipeline } from './pipeline/loop.js';
export { pipelineSettings, type PipelineSettings } from './pipeline/settings.js';
export { Stage } from './pipeline/stage.js';
export type { Charge, Paid } from './privacy/guard.js';
export { protectionOf, type Protection } from './privacy/protection.js';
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
export { checkServerMemory, narrowestNet } from './training/memory.js';
export type { EpochReport, StepsReport, TrainingObserver } from './training/observer.js';
export { checkDefines, openTrainer, parseTrainer } from './training/open.js';
export {
  defineTrainer,
  type ExtraSpec,
  type Need,
  type PredictRequest,
  type Round,
  type Trainer,
  type TrainerPlugin,
  type TrainerSetup,
  type TrainRequest,
  type TrainResult,
} from './training/plugin.js';
export { loopSettings, type LoopSettings } from './training/settings.js';
export type { Step, StepHooks } from './training/step.js';
