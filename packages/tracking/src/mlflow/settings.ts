import { z } from 'zod';

export const mlflowSettings = z.strictObject({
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
