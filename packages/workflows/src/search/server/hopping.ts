import { join } from 'node:path';
import { EntenteError, listOf, widenHeap } from '#core';
import { checkpointName, readCheckpoint } from '#protocol';
import { freezeScopeOf, frozenNames } from '#trainers';
import { HopStore, type HoppingModel } from './hop-store.js';
import { firstHop, nextRoundOf, trainedRoundOf, visit } from './hop.js';
import type { Mode, SearchParts } from './mode.js';
import { HopSchedule, type Hop, type HopEvent } from './schedule.js';
import type { Trial } from './trial.js';

/** How many rounds a model may be ahead of its validation, unless callbacks need that to steer it. */
const LEAD = 2;

/** Model hopping (Nakandala et al. 2020, Cerebro): the schedule's shell, with the parties and the disk. */
export class Hopping implements Mode {
  readonly #work = new Set<Promise<void>>();
  #failure: { error: unknown } | undefined;
  #everyoneSeen: Promise<unknown> | undefined;

  private constructor(
    private readonly parts: SearchParts,
    private readonly resting: HopStore,
    private readonly schedule: HopSchedule,
  ) {}

  static async open(parts: SearchParts): Promise<Hopping> {
    const { folder } = parts.context;
    const roster = parts.context.roster.parties;
    const { trials } = parts.standings;
    const resting = await HopStore.open(folder.path, folder.run.run_id, parts.folders.options.frozenFolders);
    const visits = await resting.survey(
      trials.map(({ round }) => round),
      roster.length,
    );
    const models = trials.map(({ number, round, candidate }) => ({
      hops: round * roster.length + visits[number]!,
      closed: round,
      lead: candidate.job.callbacks?.length ? 0 : LEAD,
    }));
    return new Hopping(parts, resting, new HopSchedule(roster, models));
  }

  stage(): string | undefined {
    const { away, closing } = this.schedule.underWay();
    const named = (numbers: readonly number[]): string =>
      `${numbers.length > 1 ? 'configurations' : 'configuration'} ${listOf(numbers.map(String))}`;
    if (away.length > 0) return `Training ${named(away)}`;
    return closing.length > 0 ? `Validating ${named(closing)}` : undefined;
  }

  placeOf({ number }: Trial): { active: boolean; party: string | undefined } {
    return { active: this.schedule.isUnderWay(number), party: this.schedule.partyOf(number) };
  }

  async train(): Promise<void> {
    const narrowHeap = widenHeap();
    try {
      this.#review();
      while (this.#work.size > 0) await Promise.all(this.#work);
    } finally {
      narrowHeap();
    }
    if (this.#failure) throw this.#failure.error;
  }

  #review(): void {
    this.parts.review();
    this.#feed({ type: 'allowed', limits: this.parts.standings.trials.map(({ limit }) => limit) });
  }

  #feed(event: HopEvent): void {
    if (this.#failure) return;
    for (const effect of this.schedule.handle(event)) {
      const trial = this.parts.standings.trials[effect.configuration]!;
      const work = (effect.type === 'hop' ? this.#hop(trial, effect) : this.#close(trial, effect.round))
        .catch((error: unknown) => {
          this.#failure ??= { error };
          this.parts.context.stop(error);
        })
        .finally(() => this.#work.delete(work));
      this.#work.add(work);
    }
  }

  async #hop(trial: Trial, { configuration, round, party }: Hop): Promise<void> {
    const request = { trial, round, party, model: await this.#load(trial, round) };
    const back = await visit(this.parts.contextOf(trial), request).catch((error: unknown) =>
      this.#fail(trial, round, error),
    );
    const frozen = frozenNames(freezeScopeOf(trial.candidate.job, trial.model).model);
    const saving = back && this.resting.put({ configuration, round }, { meta: trial.meta, frozen }, back.model);
    this.#feed({ type: 'hopped', configuration, seconds: back?.seconds ?? 0 });
    await saving;
    this.#feed({ type: 'freed', party });
  }

  /** The model as its next visit finds it. */
  async #load(trial: Trial, round: number): Promise<HoppingModel> {
    const { runner, contextOf } = this.parts;
    const configuration = trial.number;
    const underWay = await this.resting.get({ configuration, round });
    if (underWay) return underWay;
    // The round before may come to count at any moment. Its checkpoint is there before its resting file goes.
    const uncounted = trial.round < round - 1 && (await this.resting.get({ configuration, round: round - 1 }));
    if (uncounted) return nextRoundOf(trial, uncounted, round - 1);
    const before =
      round === 1
        ? await runner.first(trial, contextOf(trial))
        : await readCheckpoint(join(trial.path, checkpointName(round - 1)));
    return firstHop(trial, before, await runner.steering(trial, before));
  }

  async #close(trial: Trial, round: number): Promise<void> {
    const { context, folders, runner } = this.parts;
    const { roster, gather } = context;
    const place = { configuration: trial.number, round };
    // Who validates is known only of those who have joined this server.
    await (this.#everyoneSeen ??= gather({ ...roster.everyone(), label: 'Validation' }));
    const closing = folders.use(trial, async (open) => {
      const model = await this.resting.get(place);
      if (!model)
        throw new EntenteError('stopped', 'A model between two hops was deleted. Run the same command again.');
      const training = { run: () => Promise.resolve(trainedRoundOf(model, roster.parties)) };
      await runner.runRound(trial, open, { before: await runner.startOf(trial, open), training });
    });
    await closing.catch((error: unknown) => this.#fail(trial, round, error));
    this.#review();
    this.#feed({ type: 'closed', configuration: trial.number });
    await this.resting.remove(place);
  }

  async #fail(trial: Trial, round: number, error: unknown): Promise<undefined> {
    await this.parts.standings.failIfOwnFault(trial, round, error);
    this.#review();
    return undefined;
  }
}
