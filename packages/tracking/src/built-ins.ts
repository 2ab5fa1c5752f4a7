import { z } from 'zod';
import { BUILT_IN } from '#core';
import { mlflowSettings } from './mlflow/settings.js';
import { defineTracker } from './tracker.js';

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
