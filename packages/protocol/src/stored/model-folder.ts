import { join } from 'node:path';
import { z } from 'zod';
import { JsonFormat, namesIn } from '#core';

// A run folder, and each run's folder at a party, keep their models as checkpoints/round-000001.entente.
export const CHECKPOINTS = 'checkpoints';

/** With `ema`, the file that holds the moving average as of that round. */
export function checkpointName(round: number, { ema = false } = {}): string {
  return `${CHECKPOINTS}/round-${String(round).padStart(6, '0')}${ema ? '.ema' : ''}.entente`;
}

/** The rounds that `folder` holds checkpoints of, or with `ema` moving averages, newest first. */
export async function savedRounds(folder: string, { ema = false } = {}): Promise<number[]> {
  const names = await namesIn(join(folder, CHECKPOINTS));
  const pattern = ema ? /^round-(\d+)\.ema\.entente$/ : /^round-(\d+)\.entente$/;
  return names
    .flatMap((name) => pattern.exec(name)?.[1] ?? [])
    .map(Number)
    .sort((a, b) => b - a);
}

export const runIdSchema = z.string().regex(/^[0-9a-f]{16}$/);

/** `party.json` marks a party's state folder, and names the last run that it took part in. */
export const PARTY_FILE = 'party.json';
export const partyFile = new JsonFormat(
  1,
  z.object({
    id: z.string(),
    name: z.string().optional(),
    latest_run: runIdSchema.optional(),
    has_consented: z.boolean().optional(),
  }),
);

/** Where a party keeps the tensors that stay the same throughout a run, for all its runs. */
export function partyConstantsFolder(stateFolder: string): string {
  return join(stateFolder, 'constants');
}

export function partyRunFolder(stateFolder: string, runId: string): string {
  return join(stateFolder, 'runs', runId);
}

/** The key under a manifest's `models` that its folder stands for. Entente 0.1.0 did not write it down. */
export function defaultModelOf(manifest: {
  readonly default_model?: string | undefined;
  readonly best_by: { readonly source: string };
}): string {
  return manifest.default_model ?? (['server', 'parties'].includes(manifest.best_by.source) ? 'best' : 'last_1');
}
