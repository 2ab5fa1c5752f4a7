import { counted, runIdSchema, type Job, type wire } from '#core';
import { holdOut, type DataSource } from '#trainers';
import type { Party } from './party.js';

// What a fingerprint ends in if a share is held out. Runs that Entente 0.1.0 began have the first.
const BY_POSITION = ' less a share';
const BY_HASH = ' less a hashed share';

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
  party: Party,
  job: Job,
  { offer, whole, file }: { offer: wire.Offer; whole: DataSource; file: DataSource | undefined },
): Promise<Sides> {
  const { name, options, policy, log } = party;
  const fingerprint = await whole.fingerprint();
  const byPosition = await splitsByPosition(party, job, { offer, fingerprint });
  const split = file ? undefined : await holdOut(whole, job, { party: name, byPosition });
  // Under privacy it is asked all the same, since its measures then go to its own log only.
  const withholds = policy.tallies === false && !job.privacy;
  if (withholds && (file ?? split)) {
    log.warn("Under the policy's tallies: false, this party's validation rows serve only its own trainer.");
  }
  if (split) {
    const { train, validation } = split;
    log.info(`Holding ${counted(validation.rows, 'row')} out for validation, which leaves ${train.rows}.`);
    if (byPosition && job.privacy) {
      log.warn(
        'Entente 0.1.0 began this run and split its rows by position, which epsilon does not cover. For the full guarantee, start a new run.',
      );
    }
    const ownRows = validation.rows > 0 ? validation : undefined;
    return {
      source: train,
      ownRows,
      validates: !withholds && (ownRows ?? job.privacy) !== undefined,
      fingerprint: fingerprint + (byPosition ? BY_POSITION : BY_HASH),
    };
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

/** A run keeps its sides to its end. One that starts from its model does too, or it would validate on trained rows. */
async function splitsByPosition(
  { state }: Party,
  job: Job,
  { offer: { runId, warmStart }, fingerprint }: { offer: wire.Offer; fingerprint: string },
): Promise<boolean> {
  const { record } = await state.run(runId);
  if (record) return record.fingerprint.endsWith(BY_POSITION);
  // The id becomes part of a path.
  if (job.privacy || !warmStart || !runIdSchema.safeParse(warmStart.runId).success) return false;
  return (await state.run(warmStart.runId)).record?.fingerprint === fingerprint + BY_POSITION;
}

function groupsInBoth(training: DataSource, validation: DataSource): number {
  const validated = new Set(validation.groupNames?.());
  return validated.size === 0 ? 0 : new Set(training.groupNames?.()?.filter((name) => validated.has(name))).size;
}
