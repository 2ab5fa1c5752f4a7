import { z } from 'zod';
import { BUILT_IN } from '#core';
import { defineTracker } from './tracker.js';

const mlflowSettings = z.strictObject({
  uri: z.string().optional().describe('The server. By default MLFLOW_TRACKING_URI.'),
  experiment: z
    .string()
    .min(1)
    .max(500)
    .optional()
    .describe('A name, which goes before MLFLOW_EXPERIMENT_NAME and MLFLOW_EXPERIMENT_ID.'),
  pause: z.number().min(0).max(86_400).default(5).describe('Seconds between two batches of measures.'),
});

export type MlflowSettings = z.output<typeof mlflowSettings>;

export const BUILT_IN_TRACKERS = [
  defineTracker({
    name: 'tensorboard',
    version: BUILT_IN,
    settings: z.strictObject({}),
    local: true,
    create: async () => (await import('./tensorboard/tensorboard.js')).tensorBoard,
  }),
  defineTracker({
    name: 'mlflow',
    version: BUILT_IN,
    settings: mlflowSettings,
    create: async (settings, context) => (await import('./mlflow/mlflow.js')).Mlflow.create(settings, context),
  }),
];
