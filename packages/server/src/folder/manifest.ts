import { z } from 'zod';
import { checkpointName, JsonFormat } from '#core';

export const MANIFEST_FILE = 'train_result.json';

const model = z.object({ round: z.int(), checkpoint: z.string() });

const manifestSchema = z.object({
  run_id: z.string(),
  entente_version: z.string(),
  status: z.enum(['running', 'completed', 'stopped', 'failed']),
  reason: z.string().optional(),
  done_flag: z.boolean(),
  start_time: z.string(),
  end_time: z.string().optional(),
  config: z.string(),
  train_log: z.string(),
  history: z.string(),
  models: z.record(z.string(), model),
});

/** `train_result.json`: how the run stands, for other programs. Its paths are relative to the run folder. */
export type Manifest = z.output<typeof manifestSchema>;

export const manifestFile = new JsonFormat(1, manifestSchema);

/** `newest` is newest first. */
export function modelEntries(newest: readonly number[], best: number | undefined): Manifest['models'] {
  const entry = (round: number): z.output<typeof model> => ({ round, checkpoint: checkpointName(round) });
  const last = newest.map((round, age) => [`last_${age + 1}`, entry(round)] as const);
  return Object.fromEntries(best === undefined ? last : [['best', entry(best)] as const, ...last]);
}
