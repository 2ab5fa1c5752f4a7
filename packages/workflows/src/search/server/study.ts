import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import {
  configurationFolder,
  counted,
  EntenteError,
  expandSearch,
  hops,
  LEADERBOARD_FILE,
  leaderboardFile,
  MANIFEST_FILE,
  messageOf,
  SerialQueue,
  writeAtomic,
  type DataSchema,
  type Leaderboard,
} from '#core';
import { manifestFile, type Ending } from '../../training/folder/manifest.js';
import type { RunContext, ServerContext } from '../../training/server/context.js';
import { deliver, owed } from '../../training/server/delivery.js';
import { warnIfUnvalidated } from '../../training/server/results-check.js';
import type { CourseProgress, RunInputs, RunResult } from '../../training/server/server.js';
import { carryOver } from './carry.js';
import { Clock } from './clock.js';
import { contextOf } from './configuration-context.js';
import { Federated } from './federated.js';
import { TrialFolders } from './folders.js';
import { Hopping } from './hopping.js';
import { leaderboardOf, saveLeaderboard } from './leaderboard.js';
import type { Mode, SearchParts } from './mode.js';
import { Yardstick } from './objective.js';
import type { SearchOrigin } from './origin.js';
import { RESTING_FOLDER, WINNER_JOB } from './search-file.js';
import { isSameEnding, Standings } from './standings.js';
import { announce, failMisfits } from './start.js';
import { Coach } from './trial-runner.js';
import { DROPPED, Trial } from './trial.js';

const REFRESH_MS = 500;

export interface ContestInputs extends RunInputs {
  readonly origin: SearchOrigin;
  readonly schema: DataSchema;
}

/** A search from the moment that its data is agreed on. */
export class Contest {
  private readonly standings: Standings;
  readonly #yardstick: Yardstick;
  readonly #parts: SearchParts;
  /** What each configuration's manifest says, or is about to. */
  readonly #concluded = new Map<Trial, Ending>();
  readonly #conclusions = new SerialQueue({ haltOnError: true });
  readonly #publications = new SerialQueue();
  #mode: Mode | undefined;

  private constructor(
    private readonly context: ServerContext,
    private readonly inputs: ContestInputs,
    private readonly clock: Clock,
  ) {
    const { origin, schema, validation } = inputs;
    const { plan } = origin;
    const { folder, attendance, log } = context;
    const { path } = folder;
    const { brackets, search } = plan;
    const { rounds } = plan.job;
    const yardstick = (this.#yardstick = inputs.inJob(() => new Yardstick(plan, schema, plan.lossVaries)));
    const trials = brackets.flatMap(({ first, count, rungs }) =>
      plan.candidates.slice(first, first + count).map(
        (candidate) =>
          new Trial(
            candidate,
            { path, schema, yardstick },
            rungs.map(({ round }) => round),
          ),
      ),
    );
    const sources = origin.sources.map(([, { token }]) => token);
    const record = origin.record ?? {
      mode: search.mode,
      roster: [...attendance.roster],
      rounds,
      sources,
      keys: [...origin.keys],
      schema,
      failures: [],
    };
    const standings = (this.standings = new Standings({ path, trials, brackets, rounds, log }, record));
    const own = ({ candidate }: Trial): RunContext =>
      contextOf(context, candidate, {
        answered: (party, { seconds }) => clock.worked(party, seconds),
        share: () => {
          const { trained, planned } = standings.progress();
          return (trained + 1) / planned;
        },
      });
    const { configurations: offered } = expandSearch(origin.offered, origin.offered.search!);
    this.#parts = {
      context,
      contextOf: own,
      standings,
      folders: new TrialFolders({ contextOf: own, offeredJobOf: ({ number }) => offered[number]!.job }),
      coach: new Coach({
        contextOf: own,
        validation,
        sources: origin.sources,
        trainingMeasures: search.training_measures,
        clock,
      }),
      serverValidates: validation !== undefined,
      review: () => this.#review(),
    };
  }

  static async open(context: ServerContext, inputs: ContestInputs): Promise<Contest> {
    const earlier = await leaderboardFile.read(join(context.folder.path, LEADERBOARD_FILE)).catch(() => undefined);
    return new Contest(context, inputs, new Clock(earlier?.summary));
  }

  progress(): CourseProgress {
    const { trained, planned } = this.standings.progress();
    const stage = this.#mode?.stage?.();
    return { round: trained, rounds: planned, ...(stage !== undefined && { stage }) };
  }

  async play(): Promise<RunResult> {
    const { folders, standings } = this.#parts;
    const { origin } = this.inputs;
    try {
      if (!origin.record) {
        announce(this.#parts, { measure: this.#yardstick.measure, lossVaries: origin.plan.lossVaries });
        await standings.save({});
        await failMisfits(this.#parts);
      }
      warnIfUnvalidated(this.context, this.inputs.schema, this.#parts.serverValidates);
      if (!standings.record.carried) await standings.save({ carried: await carryOver(this.#parts, origin) });
      await this.#takeStock();
      const trained = await this.#train();
      return await this.#crown(trained);
    } catch (error) {
      // The first failure is the one to report, and may well be why these fail.
      await this.#conclusions.settled().catch(() => undefined);
      await folders.concludeRest({ status: 'stopped', reason: messageOf(error) }).catch(() => undefined);
      throw error;
    } finally {
      await folders.closeAll();
    }
  }

  /** Learns how far each configuration is. Only those that may still train need their folders opened and mended. */
  async #takeStock(): Promise<void> {
    const { rounds } = this.context.plan.job;
    for (const trial of this.standings.trials) {
      const manifest = await manifestFile.read(join(trial.path, MANIFEST_FILE)).catch(() => undefined);
      await trial.readHistory();
      const { status, reason } = manifest ?? {};
      const isThrough = status === 'completed' && (trial.round >= rounds || trial.last?.stop_reason !== undefined);
      if (manifest && (isThrough || status === 'failed' || reason?.startsWith(DROPPED)))
        this.#concluded.set(trial, manifest);
      else if (manifest ?? trial.last) {
        await this.#parts.folders.use(trial, () => trial.readHistory());
      }
      if (trial.round > rounds) {
        throw new EntenteError(
          'job',
          `rounds: configuration ${trial.number} has already had ${trial.round}, so the others need as many. Raise it.`,
        );
      }
    }
    this.#review();
  }

  /** Says whether anything was left to train. */
  async #train(): Promise<boolean> {
    const { context, standings } = this;
    const { path } = context.folder;
    const unfinished = standings.trials.some(({ ending }) => !ending);
    if (unfinished) {
      const { trained } = standings.progress();
      if (trained > 0) context.log.info(`Resuming after ${counted(trained, 'round')} in all.`, { event: 'resumed' });
      const mode = (this.#mode = hops(context.plan.job) ? await Hopping.open(this.#parts) : new Federated(this.#parts));
      await this.#publish();
      await rm(join(path, WINNER_JOB), { force: true });
      const timer = setInterval(() => void this.#publish(), REFRESH_MS);
      await this.clock
        .running(() => mode.train())
        .finally(() => {
          clearInterval(timer);
          this.#mode = undefined;
          return this.#publish();
        });
    } else if (this.inputs.origin.record)
      context.log.info('This search has already finished; nothing is trained again.');
    await this.#conclusions.settled();
    await rm(join(path, RESTING_FOLDER), { recursive: true, force: true });
    return unfinished;
  }

  /** Concludes the folders of those that have ended, which no hop waits for. */
  #review(): void {
    this.standings.review();
    for (const trial of this.standings.trials) {
      const { ending } = trial;
      if (!ending || isSameEnding(ending, this.#concluded.get(trial))) continue;
      this.#concluded.set(trial, ending);
      if (ending.status === 'stopped') this.#parts.contextOf(trial).log.info(ending.reason!, { event: 'dropped' });
      this.#conclusions
        .run(() => this.#parts.folders.conclude(trial, ending))
        .catch((error: unknown) => this.context.dispatcher.stop(error));
    }
  }

  async #crown(isNew: boolean): Promise<RunResult> {
    const { folder, attendance } = this.context;
    const [winner] = this.standings.ranked();
    const leaderboard = this.#leaderboard(true);
    if (winner) await writeAtomic(join(folder.path, WINNER_JOB), `${JSON.stringify(winner.candidate.job, null, 2)}\n`);
    await saveLeaderboard(folder.path, leaderboard);
    if (!winner) {
      const { reason } = this.standings.trials[0]!.failure!;
      throw new EntenteError(
        'failed',
        `Every configuration has failed; leaderboard.csv says why. The first: ${reason}`,
      );
    }
    if (winner.ending?.status !== 'completed') {
      this.context.log.warn(
        `All that went further have failed, so the winner has had only ${counted(winner.round, 'round')}.`,
      );
    }
    await folder.standFor(configurationFolder(winner.number));
    return this.#parts.folders.use(winner, async (open) => {
      const checkpoint = await TrialFolders.newest(winner, open);
      const parties = this.inputs.deliverToAll || isNew ? attendance.roster : owed(open.context, checkpoint);
      if (parties.length > 0) await deliver(open.context, checkpoint, parties);
      if (!open.context.folder.manifest?.done_flag) await open.context.folder.conclude(winner.ending!);
      return { checkpoint, last: winner.last!, chosen: winner.chosen!, leaderboard };
    });
  }

  #leaderboard(finished: boolean): Leaderboard {
    const { context, standings, clock } = this;
    return leaderboardOf({
      context,
      plan: this.inputs.origin.plan,
      standings,
      yardstick: this.#yardstick,
      clock,
      mode: this.#mode,
      finished,
    });
  }

  /** The search does not depend on these files, and reports a full disk itself. */
  #publish(): Promise<void> {
    const save = (): Promise<void> => saveLeaderboard(this.context.folder.path, this.#leaderboard(false));
    return this.#publications.run(save).catch(() => undefined);
  }
}
