import type { Plugin } from '#core';
import { classification } from './metrics/classes.js';
import { iou } from './metrics/iou.js';
import { loss } from './metrics/loss.js';
import { ranking } from './metrics/ranking.js';
import { regression } from './metrics/regression.js';
import { residualCharts } from './metrics/residuals.js';

export * from './index.js';
export { diagnosticsSchema, type Diagnostics } from './metrics/diagnostics.js';
export { directionOf, directionsFor, isBetter } from './metrics/directions.js';
export { Evaluator, type Trial } from './evaluator.js';
export { coarseInputWarning, inferenceConfig, labelDict } from './inference-config.js';
export { predictionNote, trainerMayPredict } from './own-predict.js';
export { csvCell, predictionsAsCsv } from './prediction-csv.js';
export { checkPartyJob, rehearse, type Rehearsal, type RehearsalOptions } from './rehearsal.js';
export { Sampler, samplesSchema, type Samples } from './samples.js';
export { starterJob } from './starter/job-text.js';
export { starterForPictures } from './starter/pictures.js';
export { studyTable } from './starter/study.js';
export { evaluationOfTally, tallyLength, useMetrics, type Evaluation } from './tally.js';
export {
  shortened,
  standingThreshold,
  startingThreshold,
  thresholdByLoss,
  thresholdingOf,
  type Thresholding,
} from './threshold.js';
export { rebuild, requirePersonalLayers } from './trained-model.js';

export const INFERENCE_PLUGINS: readonly Plugin[] = [loss, classification, ranking, regression, residualCharts, iou];
