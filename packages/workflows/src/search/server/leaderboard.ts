import { join } from 'node:path';
import {
  configurationFolder,
  LEADERBOARD_FILE,
  leaderboardFile,
  writeAtomic,
  type Leaderboard,
  type LeaderboardEntry,
} from '#core';
import { csvCell } from '#trainers';
import type { TrainingContext } from '../../training/server/context.js';
import type { Clock } from './clock.js';
import type { Mode } from './mode.js';
import type { Objective } from './objective.js';
import type { SearchPlan } from './plan.js';
import { LEADERBOARD_CSV, WINNER_JOB } from './search-file.js';
import type { Standings } from './standings.js';
import type { Trial } from './trial.js';

export interface StudyState {
  readonly context: TrainingContext;
  readonly plan: SearchPlan;
  readonly standings: Standings;
  readonly objective: Objective;
  readonly clock: Clock;
  readonly mode: Mode | undefined;
  readonly finished: boolean;
}

export function leaderboardOf(state: StudyState): Leaderboard {
  const { context, plan, standings, objective, clock, finished } = state;
  const ranked = standings.ranked();
  const ranks = new Map(ranked.map((trial, i) => [trial, i + 1]));
  const [winner] = ranked;
  const measure = winner?.score?.measure ?? objective.measure;
  const { trained, planned } = standings.progress();
  const trials = [...ranked, ...standings.trials.filter((trial) => !ranks.has(trial))];
  return {
    summary: {
      method: plan.search.method,
      mode: plan.search.mode,
      measure,
      direction: measure === objective.measure && objective.higherIsBetter ? 'max' : 'min',
      finished,
      winner: winner?.number,
      winner_job: finished && winner ? WINNER_JOB : undefined,
      parties: [...context.roster.parties],
      rounds: plan.job.rounds,
      rounds_trained: trained,
      rounds_planned: planned,
      elapsed_seconds: clock.elapsed(),
      busy_seconds: clock.busy(),
    },
    configurations: trials.map((trial) => entryOf(trial, state, { rank: ranks.get(trial), measure })),
  };
}

const STATUSES = { completed: 'completed', failed: 'failed', stopped: 'dropped', running: 'running' } as const;

function entryOf(
  trial: Trial,
  { context, plan, standings, mode }: StudyState,
  { rank, measure }: { rank: number | undefined; measure: string },
): LeaderboardEntry {
  const { number, ending, score, last, chosen, measured } = trial;
  const { active = false, party } = (!ending && mode?.placeOf(trial)) || {};
  const absent = party !== undefined && !context.clients.descriptionOf(party);
  const bracket = plan.brackets.findLastIndex(({ first }) => first <= number);
  const carried = standings.record.carried?.[number] ?? 0;
  return {
    configuration: number,
    rank,
    status: ending ? STATUSES[ending.status] : active && !absent ? 'running' : 'waiting',
    reason: absent ? `It needs ${party} next, which is not connected.` : ending?.reason,
    folder: configurationFolder(number),
    settings: trial.candidate.settings,
    rounds: trial.round,
    earlier_rounds: carried > 0 ? carried : undefined,
    bracket: plan.search.method === 'hyperband' ? bracket : undefined,
    party,
    score: rank !== undefined && score?.measure === measure ? score.value : undefined,
    best_round: trial.bestRound,
    train_loss: chosen?.train_loss,
    training: measured?.training,
    validation: measured?.validation,
    elapsed_seconds: last?.elapsed_seconds,
  };
}

/** One row for each configuration. No cell can run as a formula in a spreadsheet. */
function leaderboardCsv({ configurations }: Leaderboard): string {
  const rows = configurations.map(({ settings, training, validation, ...entry }) => {
    const prefixed = (prefix: string, measures = {}): [string, unknown][] =>
      Object.entries(measures).map(([name, value]) => [`${prefix}.${name}`, value]);
    const { rank, configuration, status, score, rounds, best_round, train_loss, elapsed_seconds } = entry;
    const { bracket, earlier_rounds, folder, reason } = entry;
    return [
      Object.entries({ rank, configuration, status, score }),
      Object.entries(settings),
      Object.entries({ rounds, best_round, train_loss }),
      prefixed('training', training),
      prefixed('validation', validation),
      Object.entries({ elapsed_seconds, bracket, earlier_rounds, folder, reason }),
    ].map((group) => new Map<string, unknown>(group));
  });
  const columns = (rows[0] ?? []).flatMap((_, group) =>
    Array.from(new Set(rows.flatMap((row) => [...row[group]!.keys()])), (name) => ({ group, name })),
  );
  const cell = (value: unknown): string =>
    value === undefined ? '' : csvCell(typeof value === 'boolean' || value === null ? String(value) : value);
  const lines = [
    columns.map(({ name }) => cell(name)),
    ...rows.map((row) => columns.map(({ group, name }) => cell(row[group]!.get(name)))),
  ];
  return lines.map((cells) => `${cells.join(',')}\n`).join('');
}

/** Only the last one needs to survive a power cut: the others follow from the configurations' folders. */
export async function saveLeaderboard(folder: string, leaderboard: Leaderboard): Promise<void> {
  const durable = leaderboard.summary.finished;
  await writeAtomic(join(folder, LEADERBOARD_CSV), leaderboardCsv(leaderboard), { durable });
  await leaderboardFile.write(join(folder, LEADERBOARD_FILE), leaderboard, { durable });
}
