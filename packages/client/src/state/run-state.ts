import { existsSync } from 'node:fs';
import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import {
  checkpointName,
  CHECKPOINTS,
  JsonFormat,
  makeFolder,
  namesIn,
  readRoundState,
  removeScraps,
  savedRounds,
  writeAtomic,
  writeCheckpoint,
  writeRoundState,
  type Checkpoint,
  type RoundState,
} from '#core';

const RECORD_FILE = 'participation.json';
const STATES = 'states';
/** By what a configuration trains, since another search may give it another number. */
const CONFIGURATION_STATES = 'config-states';

const recordSchema = z.object({
  /** Of the data that the party has worked with. */
  fingerprint: z.string(),
  /** Of its own validation file, if it has one. */
  validation: z.string().optional(),
  /** `delivered`: it has the final model, but has not yet heard the server end the run. */
  phase: z.enum(['working', 'delivered', 'ended']),
});
type RunRecord = z.output<typeof recordSchema>;
const RECORD_KEYS = recordSchema.keyof().options;
const recordFile = new JsonFormat(1, recordSchema);

/** What a party stores about one run: the states that rounds start from, and the models that it is given. */
export class RunState {
  private constructor(
    readonly path: string,
    public record: RunRecord | undefined,
    private readonly rounds: Set<number>,
  ) {}

  /** Writes nothing, so a job that is refused leaves no folder. */
  static async open(path: string): Promise<RunState> {
    for (const folder of ['.', STATES, CHECKPOINTS]) await removeScraps(join(path, folder));
    const rounds = (await namesIn(join(path, STATES))).flatMap((name) => /^round-(\d+)\.state$/.exec(name)?.[1] ?? []);
    return new RunState(path, await recordFile.read(join(path, RECORD_FILE)), new Set(rounds.map(Number)));
  }

  async note(record: RunRecord): Promise<void> {
    if (RECORD_KEYS.every((key) => record[key] === this.record?.[key])) return;
    await makeFolder(this.path);
    await recordFile.write(join(this.path, RECORD_FILE), record);
    this.record = record;
  }

  /** Undefined if that round's state is not here. It is always read back, so a restart changes nothing. */
  async load(round: number): Promise<RoundState | undefined> {
    return this.rounds.has(round) ? readRoundState(this.#statePath(round)) : undefined;
  }

  /** Saves a round's state, then deletes those that are neither it nor in `keep`. */
  async save(round: number, state: RoundState, keep: readonly number[]): Promise<void> {
    if (this.rounds.size === 0) await makeFolder(join(this.path, STATES));
    await writeRoundState(this.#statePath(round), state);
    for (const old of this.rounds.add(round)) {
      if (old !== round && !keep.includes(old) && this.rounds.delete(old))
        await rm(this.#statePath(old), { force: true });
    }
  }

  async saveModel(checkpoint: Checkpoint): Promise<void> {
    await makeFolder(join(this.path, CHECKPOINTS));
    await writeCheckpoint(join(this.path, checkpointName(checkpoint.round)), checkpoint);
  }

  /** A search that goes on can find another winner, which has had fewer rounds. */
  async dropModelsAfter(last: number): Promise<void> {
    for (const round of await savedRounds(this.path))
      if (round > last) await rm(join(this.path, checkpointName(round)));
  }

  /** The round states of one configuration of a search. */
  async configuration(key: string): Promise<RunState> {
    const path = join(this.path, CONFIGURATION_STATES, key);
    await makeFolder(path);
    return RunState.open(path);
  }

  /** Copies these configurations' round states from an earlier search's folder, where this one lacks them. */
  async adoptConfigurations(earlier: string, keys: readonly string[]): Promise<void> {
    const held = new Set(await namesIn(join(earlier, CONFIGURATION_STATES)));
    for (const key of keys.filter((key) => held.has(key))) {
      const [from, to] = [
        join(earlier, CONFIGURATION_STATES, key, STATES),
        join(this.path, CONFIGURATION_STATES, key, STATES),
      ];
      await makeFolder(to);
      for (const name of await namesIn(from)) {
        if (name.endsWith('.state') && !existsSync(join(to, name)))
          await writeAtomic(join(to, name), await readFile(join(from, name)));
      }
    }
  }

  #statePath(round: number): string {
    return join(this.path, STATES, `round-${String(round).padStart(6, '0')}.state`);
  }
}
