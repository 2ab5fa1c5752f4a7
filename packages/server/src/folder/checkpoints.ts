import { rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import {
  checkpointName,
  CHECKPOINTS,
  EntenteError,
  isDamage,
  makeFolder,
  readCheckpoint,
  removeScraps,
  savedRounds,
  writeCheckpoint,
  type Checkpoint,
  type Logger,
} from '#core';

/** A run folder's checkpoints. */
export class Checkpoints {
  private constructor(
    private readonly folder: string,
    /** Newest first. */
    public rounds: readonly number[],
  ) {}

  static async open(folder: string): Promise<Checkpoints> {
    await removeScraps(join(folder, CHECKPOINTS));
    return new Checkpoints(folder, await savedRounds(folder));
  }

  /** The newest sound checkpoint. Damaged ones after it are set aside, and their rounds run again. */
  async recover(log: Logger): Promise<Checkpoint | undefined> {
    const damaged: number[] = [];
    let sound: Checkpoint | undefined;
    for (const round of this.rounds) {
      sound = await this.readIfSound(round);
      if (sound) break;
      damaged.push(round);
    }
    if (!sound && damaged.some((round) => round > 1)) {
      const message = `Every checkpoint in ${this.folder} is damaged. Restore one from a copy, or name a new --out.`;
      throw new EntenteError('folder', message);
    }
    for (const round of damaged) {
      const path = this.#path(round);
      log.warn(`${path} is damaged. It is kept as ${path}.damaged, and round ${round} runs again.`);
      await rename(path, `${path}.damaged`);
    }
    this.rounds = this.rounds.slice(damaged.length);
    return sound;
  }

  async readIfSound(round: number): Promise<Checkpoint | undefined> {
    if (!this.rounds.includes(round)) return undefined;
    return readCheckpoint(this.#path(round)).catch((error: unknown) => {
      if (isDamage(error)) return undefined;
      throw error;
    });
  }

  async save(checkpoint: Checkpoint): Promise<void> {
    if (this.rounds.length === 0) await makeFolder(join(this.folder, CHECKPOINTS));
    await writeCheckpoint(this.#path(checkpoint.round), checkpoint);
    this.rounds = [checkpoint.round, ...this.rounds];
  }

  async remove(rounds: readonly number[]): Promise<void> {
    this.rounds = this.rounds.filter((round) => !rounds.includes(round));
    for (const round of rounds) await rm(this.#path(round), { force: true });
  }

  #path(round: number): string {
    return join(this.folder, checkpointName(round));
  }
}
