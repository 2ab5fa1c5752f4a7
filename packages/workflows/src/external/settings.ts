import { z } from 'zod';
import { EntenteError, leftToScript, parseSettings, type Job, type Json } from '#core';

/** A consent names epsilon alone, and no count of rows bounds delta here. */
const MOST_DELTA = 1e-3;

/** The `trainer` section, beside its name. */
export const externalSettings = z
  .strictObject({
    config: z.record(z.string(), z.custom<Json>()).default({}).describe('Reaches the script as party.config.'),
    validate: z
      .boolean()
      .default(false)
      .describe('Has every script validate. Otherwise those of parties with --validate do.'),
    better: z
      .record(z.string(), z.enum(['lower', 'higher']))
      .optional()
      .describe("For each of the script's own measures that best_by or a callback names, which way is better."),
  })
  .describe('Each party trains with its own script, which its --run starts.');

/** `job` is as one party runs it. */
export function externalSettingsOf({ trainer }: Job): z.output<typeof externalSettings> {
  return parseSettings(
    externalSettings,
    Object.fromEntries(Object.entries(trainer).filter(([key]) => key !== 'name')),
    'trainer',
  );
}

/** Refuses the keys that would have no effect on a script. */
export function checkExternalJob(job: Job): void {
  externalSettingsOf(job);
  const unused = {
    lr_schedule: job.lr_schedule,
    dump: job.dump,
    task: job.task !== 'auto',
    threshold: job.threshold !== 'auto',
    'validation.share': job.validation.share,
    'privacy.public_scaling': job.privacy?.public_scaling,
  };
  for (const [key, isGiven] of Object.entries(unused)) if (isGiven) throw leftToScript(key);
  for (const [i, { name, layers, min_lr: floor }] of (job.callbacks ?? []).entries()) {
    if (layers !== undefined) throw leftToScript(`callbacks[${i}].layers`);
    // The server knows only the factor, not the rate.
    if (name === 'reduce_lr_on_plateau' && floor) throw leftToScript(`callbacks[${i}].min_lr`);
  }
  if (job.privacy && job.privacy.delta > MOST_DELTA) {
    const message = `privacy.delta: ${job.privacy.delta} is the chance that all of a party's data shows. Give ${MOST_DELTA} or less.`;
    throw new EntenteError('job', message);
  }
  for (const [party, { optimizer, trainer = {} }] of Object.entries(job.party_settings)) {
    if (optimizer) throw leftToScript(`party_settings.${party}.optimizer`);
    parseSettings(externalSettings.omit({ better: true }), trainer, `party_settings.${party}.trainer`);
  }
}
