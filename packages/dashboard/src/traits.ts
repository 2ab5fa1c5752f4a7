import { readFile } from 'node:fs/promises';
import { z } from 'zod';
import { EntenteError } from '#core';
import type { Run } from './view.js';

const named = z.object({ name: z.string() });

// Only what is shown, so that a job with keys that this Entente does not know still opens.
const shown = z.object({
  trainer: named,
  strategy: named,
  optimizer: z.object({ optimizer: z.string() }),
  secure_aggregation: z.boolean(),
  privacy: z.unknown().optional(),
  party_measures: z.boolean(),
  compression: z.string(),
  search: z.unknown().optional(),
});

export type Traits = Pick<Run, 'traits' | 'partyMeasures' | 'private'>;

export const NO_TRAITS: Traits = { traits: [], partyMeasures: false, private: false };

/** How the resolved job in a run folder trains. */
export async function readTraits(path: string): Promise<Traits> {
  const text = await readFile(path, 'utf8');
  let job: z.output<typeof shown>;
  try {
    job = shown.parse(JSON.parse(text));
  } catch (error) {
    throw new EntenteError('folder', `${path} is damaged. Restore it from a copy.`, { cause: error });
  }
  // A search may vary these.
  const method = job.search ? [] : [...new Set([job.strategy.name, job.trainer.name, job.optimizer.optimizer])];
  const traits = [
    ...method,
    job.secure_aggregation ? 'secure aggregation' : 'no secure aggregation',
    ...(job.privacy ? ['differential privacy'] : []),
    ...(job.compression === 'none' ? [] : [`${job.compression} updates`]),
  ];
  return { traits, partyMeasures: job.party_measures, private: Boolean(job.privacy) };
}
