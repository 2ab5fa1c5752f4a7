import { rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { EntenteError, makeFolder, removeScraps, type Checkpoint, type Logger } from '#core';
import { checkpointName, CHECKPOINTS, readCheckpoint, savedRounds, unlessDamage, writeCheckpoint } from '#protocol';
import { averageCheckpoint, type Average } from './average.js';

export interface SaveOptions {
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
  private constructor(
    private readonly folder: string,
    /** Newest first. */
    public rounds: readonly number[],
    private readonly averaged: Set<number>,
  ) {}

  static async open(folder: string): Promise<Checkpoints> {
    await removeScraps(join(folder, CHECKPOINTS));
    return new Checkpoints(folder, await savedRounds(folder), new Set(await savedRounds(folder, EMA)));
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
    return this.rounds.includes(round) ? readCheckpoint(this.#path(round)).catch(unlessDamage) : undefined;
  }

  hasAverage(round: number): boolean {
    return this.averaged.has(round);
  }

  async averageOf(round: number): Promise<Checkpoint | undefined> {
    return this.hasAverage(round) ? readCheckpoint(this.#path(round, EMA)) : undefined;
  }

  async save(checkpoint: Checkpoint, { average, attest }: SaveOptions = {}): Promise<void> {
    const { round } = checkpoint;
    if (this.rounds.length === 0) await makeFolder(join(this.folder, CHECKPOINTS));
    if (average) {
      await writeCheckpoint(this.#path(round, EMA), averageCheckpoint(checkpoint, average));
      this.averaged.add(round);
    }
    await writeCheckpoint(this.#path(round), checkpoint, { attest });
    this.rounds = [round, ...this.rounds];
  }

  async remove(round: number): Promise<void> {
    this.rounds = this.rounds.filter((other) => other !== round);
    await rm(this.#path(round), { force: true });
    await this.#removeAverage(round);
  }

  async #removeAverage(round: number): Promise<void> {
    if (this.averaged.delete(round)) await rm(this.#path(round, EMA), { force: true });
  }

  #path(round: number, which?: typeof EMA): string {
    return join(this.folder, checkpointName(round, which));
  }
}
