import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import {
  canonicalJson,
  parseSettings,
  VERSION,
  type Checkpoint,
  type ExtraData,
  type Measures,
  type Tensors,
} from '#core';
import { CHECKPOINTS, FrozenStore, readCheckpoint, unlessUnusable, writeCheckpoint, type FrozenPart } from '#protocol';
import { lossOrWithheld } from './history.js';

const FILE = 'unvalidated.entente';

/** A round whose updates have been merged. */
export interface TrainedRound {
  readonly weights: Tensors;
  readonly extra: ExtraData;
  readonly loss: number;
  readonly measures: Measures;
  /** For each party that counted, whether it saved a state. */
  readonly savedState: ReadonlyMap<string, boolean>;
  /** By party: what it says of itself alone. */
  readonly own: ReadonlyMap<string, Measures>;
  /** The parties that did not count because their training diverged. */
  readonly diverged?: readonly string[] | undefined;
  /** How many of those that counted have callbacks that voted to stop. */
  readonly stopVotes?: number | undefined;
  /** Set if the round had been summed before, and could not be repeated as it was. */
  readonly retaken?: true | undefined;
  /** Why nobody trained in this round, which leaves the model as it was. */
  readonly leftOut?: string | undefined;
}

type Place = Pick<Checkpoint, 'runId' | 'round' | 'meta'>;

// JSON turns a strategy's NaN into null, and the history leaves both out.
const measures = z.record(z.string(), z.number().catch(NaN));
const notesSchema = z.object({
  loss: lossOrWithheld,
  measures,
  saved_state: z.array(z.tuple([z.string(), z.boolean()])),
  own: z.array(z.tuple([z.string(), measures])),
  diverged: z.array(z.string()).optional(),
  stop_votes: z.number().optional(),
  retaken: z.literal(true).optional(),
  leftOut: z.string().optional(),
});

/**
 * Keeps a merged round while the parties validate it. A secure sum can be repeated as it was only with the same parties,
 * so without this a party that was lost during validation would cost the round's exact result.
 */
export async function holdRound(
  folder: string,
  place: Place,
  trained: TrainedRound,
  frozen: FrozenPart,
): Promise<void> {
  const { weights, extra, loss, savedState, own, diverged, stopVotes, retaken, leftOut } = trained;
  await writeCheckpoint(
    join(folder, FILE),
    {
      ...place,
      weights,
      extra,
      ententeVersion: VERSION,
      lossHistory: [],
      bestRound: place.round,
      converged: false,
      optimizerState: new Map(),
      notes: {
        loss,
        measures: trained.measures,
        saved_state: [...savedState],
        own: [...own],
        diverged,
        stop_votes: stopVotes,
        retaken,
        leftOut,
      },
    },
    { frozen },
  );
}

/** The round that an earlier process held, if it is this one and sound. */
export async function heldRound(folder: string, place: Place): Promise<TrainedRound | undefined> {
  const path = join(folder, FILE);
  if (!existsSync(path)) return undefined;
  const held = await readCheckpoint(path, new FrozenStore(join(folder, CHECKPOINTS))).catch(unlessUnusable);
  if (held?.runId !== place.runId || held.round !== place.round) return undefined;
  if (canonicalJson(held.meta.schema) !== canonicalJson(place.meta.schema)) return undefined;
  const {
    saved_state: savedState,
    own,
    stop_votes: stopVotes,
    ...notes
  } = parseSettings(notesSchema, held.notes, path, 'folder');
  return {
    ...notes,
    stopVotes,
    weights: held.weights,
    extra: held.extra,
    savedState: new Map(savedState),
    own: new Map(own),
  };
}

export async function dropHeldRound(folder: string): Promise<void> {
  await rm(join(folder, FILE), { force: true });
}
