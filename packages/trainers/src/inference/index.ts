export { defineMetric } from './metrics/metric.js';
export type { Direction, Meter, MetricPlugin, MetricValues, ScoredRows } from './metrics/metric.js';
export type { Outcome, RowPrediction } from './prediction.js';
export {
  TrainedModel,
  type DataOptions,
  type LoadOptions,
  type PredictOptions,
  type SceneOptions,
} from './trained-model.js';
