import { rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { EntenteError, makeFolder, removeTempFiles, type Checkpoint, type Logger } from '#core';
import {
  checkpointName,
  CHECKPOINTS,
  FrozenStore,
  frozenWeightsOf,
  readCheckpoint,
  removeUnusedFrozen,
  savedRounds,
  tensorFileName,
  unlessDamage,
  writeCheckpoint,
} from '#protocol';
import { averageCheckpoint, type Average } from './average.js';

export interface SaveOptions {
  /** The weights that stay the same throughout the run. All checkpoints share one file of them. */
  readonly frozen?: ReadonlySet<string> | undefined;
  /** The moving average as of this round, if the job keeps one. */
  readonly average?: Average | undefined;
  /** Gets the digest of the weights just before the round counts, and can prevent that by throwing. */
  readonly attest?: ((digest: string) => void) | undefined;
}

export interface Survey {
  readonly sound: Checkpoint | undefined;
  readonly damaged: { round: number; fault: string }[];
}

const EMA = { ema: true };

/** A run folder's checkpoints. A round's moving average is saved before its checkpoint, so the two count together. */
export class Checkpoints {
  /** The digest of the frozen weights that were last saved. */
  #saved: string | undefined;

  private constructor(
    private readonly folder: string,
    /** Newest first. */
    public rounds: readonly number[],
    private readonly averaged: Set<number>,
    readonly frozen: FrozenStore,
    /** By round. */
    private readonly frozenDigests: Map<number, string | undefined>,
  ) {}

  /** `others` are folders that may hold the same frozen weights. */
  static async open(folder: string, others?: readonly string[]): Promise<Checkpoints> {
    await removeTempFiles(join(folder, CHECKPOINTS));
    const [rounds, averaged] = [await savedRounds(folder), await savedRounds(folder, EMA)];
    const digests = new Map<number, string | undefined>();
    for (const round of rounds) {
      // Whoever needs one that cannot be read is told why then.
      const frozen = await frozenWeightsOf(join(folder, checkpointName(round))).catch(() => undefined);
      digests.set(round, frozen?.digest);
    }
    const store = new FrozenStore(join(folder, CHECKPOINTS), others);
    return new Checkpoints(folder, rounds, new Set(averaged), store, digests);
  }

  /** The newest sound checkpoint, and the damaged ones after it. It changes nothing. */
  async survey({ needsAverage }: { needsAverage: boolean }): Promise<Survey> {
    const damaged: Survey['damaged'] = [];
    let sound: Checkpoint | undefined;
    for (const round of this.rounds) {
      const lacksAverage = needsAverage && round > 0 && !(await this.averageOf(round).catch(unlessDamage));
      sound = lacksAverage ? undefined : await this.readIfSound(round);
      if (sound) break;
      damaged.push({ round, fault: lacksAverage ? 'has a damaged or missing moving average' : 'is damaged' });
    }
    if (!sound && damaged.some(({ round }) => round > 1)) {
      const fault = needsAverage ? 'is damaged or lacks a sound moving average' : 'is damaged';
      const message = `Every checkpoint in ${this.folder} ${fault}. Restore one from a copy, or name a new --out.`;
      throw new EntenteError('folder', message);
    }
    return { sound, damaged };
  }

  /** Sets damaged checkpoints aside, so that their rounds run again. */
  async fallBack({ sound, damaged }: Survey, log: Logger): Promise<void> {
    for (const { round, fault } of damaged) {
      const path = this.#path(round);
      log.warn(`${path} ${fault}. It is kept as ${path}.damaged, and round ${round} runs again.`);
      await rename(path, `${path}.damaged`);
    }
    this.rounds = this.rounds.slice(damaged.length);
    for (const round of this.averaged) if (round > (sound?.round ?? -1)) await this.#removeAverage(round);
  }

  async readIfSound(round: number): Promise<Checkpoint | undefined> {
    return this.rounds.includes(round) ? readCheckpoint(this.#path(round), this.frozen).catch(unlessDamage) : undefined;
  }

  /** The file, relative to the run folder, that a round's checkpoint and average need beside them. */
  frozenFileOf(round: number): string | undefined {
    const digest = this.frozenDigests.get(round);
    return digest && `${CHECKPOINTS}/${tensorFileName(digest)}`;
  }

  hasAverage(round: number): boolean {
    return this.averaged.has(round);
  }

  async averageOf(round: number): Promise<Checkpoint | undefined> {
    return this.hasAverage(round) ? readCheckpoint(this.#path(round, EMA), this.frozen) : undefined;
  }

  async save(checkpoint: Checkpoint, { frozen: names, average, attest }: SaveOptions = {}): Promise<void> {
    const { round } = checkpoint;
    const frozen = names && { names, store: this.frozen };
    if (this.rounds.length === 0) await makeFolder(join(this.folder, CHECKPOINTS));
    if (average) {
      await writeCheckpoint(this.#path(round, EMA), averageCheckpoint(checkpoint, average), { frozen });
      this.averaged.add(round);
    }
    const digest = await writeCheckpoint(this.#path(round), checkpoint, { frozen, attest });
    this.rounds = [round, ...this.rounds];
    this.frozenDigests.set(round, digest);
    // The round counts already, and a file that stays only takes room.
    if (digest !== this.#saved) await removeUnusedFrozen(this.frozen.files).catch(() => undefined);
    this.#saved = digest;
  }

  async remove(round: number): Promise<void> {
    this.rounds = this.rounds.filter((other) => other !== round);
    this.frozenDigests.delete(round);
    // An average that a crash left without its checkpoint would never be pruned.
    await this.#removeAverage(round);
    await rm(this.#path(round), { force: true });
  }

  async #removeAverage(round: number): Promise<void> {
    if (this.averaged.delete(round)) await rm(this.#path(round, EMA), { force: true });
  }

  #path(round: number, which?: typeof EMA): string {
    return join(this.folder, checkpointName(round, which));
  }
}
