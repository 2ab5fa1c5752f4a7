import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { JsonFormat, messageOf, SerialQueue, type Checkpoint, type Logger } from '#core';
import { samplesSchema, type Sampler } from '#trainers';
import type { TrainingFolder } from './training-folder.js';

export const SAMPLES_FILE = 'samples.json';

/**
 * Sample predictions of the newest validated round. Its pictures are the server's own validation data. Release 0.1.0
 * wrote it unasked, so only a file that says `chosen` is shown.
 */
export const samplesFile = new JsonFormat(1, samplesSchema.extend({ round: z.int(), chosen: z.boolean().optional() }));

/** Deletes the samples of an earlier start, once the run goes on without showing any. */
export function dropSamples(folder: Pick<TrainingFolder, 'path' | 'watch'>): void {
  let isGone = false;
  folder.watch({
    committed() {
      if (!isGone) rmSync(join(folder.path, SAMPLES_FILE), { force: true });
      isGone = true;
    },
  });
}

/** Rewrites the file after validated rounds, without holding one up. Rounds that come faster share a rewrite. */
export function keepSamples(folder: Pick<TrainingFolder, 'path' | 'watch'>, sampler: Sampler, log: Logger): void {
  let waiting: Pick<Checkpoint, 'round' | 'weights' | 'threshold'> | undefined;
  const writes = new SerialQueue();
  const write = async (): Promise<void> => {
    const newest = waiting;
    waiting = undefined;
    if (!newest) return;
    const samples = { round: newest.round, chosen: true, ...(await sampler.take(newest.weights, newest.threshold)) };
    await samplesFile.write(join(folder.path, SAMPLES_FILE), samples, { durable: false });
  };
  folder.watch({
    committed({ record, checkpoint: { round, weights, threshold } }) {
      if (!record.validation) return;
      waiting = { round, weights, threshold };
      writes.run(write).catch((error: unknown) => void log.warn(`${SAMPLES_FILE} is out of date: ${messageOf(error)}`));
    },
    concluding: () => writes.settled(),
  });
}
