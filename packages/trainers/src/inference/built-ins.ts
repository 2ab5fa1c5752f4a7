import type { Plugin } from '#core';
import { classification } from './metrics/classes.js';
import { iou } from './metrics/iou.js';
import { loss } from './metrics/loss.js';
import { ranking } from './metrics/ranking.js';
import { regression } from './metrics/regression.js';
import { residualCharts } from './metrics/residuals.js';

export const INFERENCE_PLUGINS: readonly Plugin[] = [loss, classification, ranking, regression, residualCharts, iou];
