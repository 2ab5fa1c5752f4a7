import { counted, type Job } from '#core';
import { holdOut, type DataSource } from '#trainers';
import type { Party } from './party.js';

/** What becomes of the data that a party was given for training. */
export interface Sides {
  /** What it trains on, weighs by and computes the scaling from. */
  readonly source: DataSource;
  /** What it validates on, if it has no file for that. */
  readonly ownRows: DataSource | undefined;
  /** Whether the server may ask it to validate. */
  readonly validates: boolean;
  /** Changes with the data, and if other rows of it would be trained on. It never leaves the party. */
  readonly fingerprint: string;
  /** The same for its validation file, if it has one. */
  readonly fileFingerprint?: string | undefined;
}

/** A party's own validation `file` goes before the job's share. With neither, `rounds: 0` measures all of its data. */
export async function takeSides(
  { name, options, policy, log }: Party,
  job: Job,
  { whole, file }: { whole: DataSource; file: DataSource | undefined },
): Promise<Sides> {
  const fingerprint = await whole.fingerprint();
  const split = file ? undefined : await holdOut(whole, job, name);
  // Under privacy it is asked all the same, since its measures then go to its own log only.
  const withholds = policy.tallies === false && !job.privacy;
  if (withholds && (file ?? split)) {
    log.warn("Under the policy's tallies: false, this party's validation rows serve only its own trainer.");
  }
  if (split) {
    const { train, validation } = split;
    log.info(`Holding ${counted(validation.rows, 'row')} out for validation, which leaves ${train.rows}.`);
    return { source: train, ownRows: validation, validates: !withholds, fingerprint: `${fingerprint} less a share` };
  }
  if (file && job.validation.share !== undefined) {
    log.info(`This party validates on ${options.validate!}, so validation.share holds none of its rows out.`);
  }
  const shared = file ? groupsInBoth(whole, file) : 0;
  if (shared > 0 && job.rounds > 0) {
    log.warn(
      `${options.data} and ${options.validate!} have ${counted(shared, 'group')} in common, so the measures will flatter the model. Move each group's rows into one file.`,
    );
  }
  const ownRows = !file && job.rounds === 0 ? whole : undefined;
  if (ownRows) {
    log.warn(
      `This job has the party tally all ${counted(whole.rows, 'row')} of ${options.data}. --validate names other rows, and a policy with tallies: false refuses such jobs.`,
    );
  }
  return {
    source: whole,
    ownRows,
    validates: !withholds && (file ?? ownRows) !== undefined,
    fingerprint,
    fileFingerprint: await file?.fingerprint(),
  };
}

function groupsInBoth(training: DataSource, validation: DataSource): number {
  const validated = new Set(validation.groupNames?.());
  return validated.size === 0 ? 0 : new Set(training.groupNames?.()?.filter((name) => validated.has(name))).size;
}
