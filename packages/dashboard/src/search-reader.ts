import { join } from 'node:path';
import { configurationFolder, type Leaderboard, type LeaderboardEntry } from '#core';
import { RUN_FILES } from '#workflows';
import type { Differences } from './differences.js';
import { HistoryReader } from './history-reader.js';
import type { Search, SearchCurves, View } from './view.js';

const MOST_POINTS = { line: 500, all: 60_000 };
/** However many lines there are, each keeps its shape. */
const FEWEST_POINTS = 8;

/** Follows a search's leaderboard and the histories of its configurations. */
export class SearchReader {
  readonly #histories = new Map<number, { reader: HistoryReader; rounds: number }>();
  #curves: SearchCurves[] = [];
  #shown: { leaderboard: Leaderboard; search: Search } | undefined;

  constructor(private readonly folder: string) {}

  /** `tried` reports a history that cannot be read, and the others are still drawn. */
  async read(
    leaderboard: Leaderboard,
    differences: Differences | null,
    tried: (read: () => Promise<void>) => Promise<unknown>,
  ): Promise<Pick<View, 'search' | 'searchCurves'>> {
    let changed = false;
    for (const { configuration: id, rounds } of leaderboard.configurations) {
      const history = this.#histories.get(id) ?? {
        reader: new HistoryReader(join(this.folder, configurationFolder(id), RUN_FILES.history)),
        rounds: 0,
      };
      this.#histories.set(id, history);
      // Most configurations are at rest, and their files need not even be looked at.
      if (history.rounds === rounds) continue;
      const { version } = history.reader;
      await tried(() => history.reader.catchUp());
      history.rounds = history.reader.digest.round;
      changed ||= history.reader.version !== version;
    }
    if (changed) this.#curves = this.#gather();
    if (changed || this.#shown?.leaderboard !== leaderboard)
      this.#shown = { leaderboard, search: this.#searchOf(leaderboard, differences) };
    return { search: this.#shown.search, searchCurves: this.#curves };
  }

  #searchOf(leaderboard: Leaderboard, differences: Differences | null): Search {
    const { summary, configurations } = leaderboard;
    const cutoffs = new Map<string, number | undefined>();
    const cutoffOf = (entry: LeaderboardEntry): number | undefined => {
      const rung = `${entry.bracket} ${entry.rounds}`;
      if (!cutoffs.has(rung)) cutoffs.set(rung, this.#cutoff(leaderboard, entry));
      return cutoffs.get(rung);
    };
    return {
      method: summary.method,
      mode: summary.mode,
      measure: summary.measure,
      direction: summary.direction === 'min' ? 'lower' : 'higher',
      finished: summary.finished,
      winner: summary.winner,
      roundsTrained: summary.rounds_trained,
      roundsPlanned: summary.rounds_planned,
      settings: differences?.settings ?? [],
      configurations: configurations.map((entry) => ({
        id: entry.configuration,
        rank: entry.rank,
        status: entry.status,
        reason: entry.reason,
        party: entry.party,
        rounds: entry.rounds,
        score: entry.score,
        cutoff: entry.status === 'dropped' ? cutoffOf(entry) : undefined,
        values: differences?.values[entry.configuration] ?? [],
      })),
    };
  }

  #cutoff({ summary, configurations }: Leaderboard, { bracket, rounds }: LeaderboardEntry): number | undefined {
    const peers = configurations.filter((peer) => peer.bracket === bracket);
    // After a warm start, having more rounds does not mean having gone on.
    if (peers.some((peer) => peer.earlier_rounds !== undefined)) return undefined;
    const bestFirst = (a: number, b: number): number => (summary.direction === 'min' ? a - b : b - a);
    // As the search has it: the best round so far, or the latest where nothing is validated.
    const scoreOf = ({ configuration }: LeaderboardEntry): number | undefined => {
      const digest = this.#histories.get(configuration)?.reader.digest;
      if (summary.measure === 'train_loss') return digest?.valuesUpTo(rounds, 'loss', 'training').at(-1);
      return digest?.valuesUpTo(rounds, summary.measure, 'validation').sort(bestFirst)[0];
    };
    const scores = peers.flatMap((peer) => (peer.rounds > rounds ? (scoreOf(peer) ?? []) : []));
    return scores.sort(bestFirst).at(-1);
  }

  #gather(): SearchCurves[] {
    const digests = Array.from(this.#histories, ([id, { reader }]) => ({ id, digest: reader.digest }));
    const lineCount = digests.reduce((count, { digest }) => count + digest.lineCount, 0);
    const points = Math.max(FEWEST_POINTS, Math.min(MOST_POINTS.line, MOST_POINTS.all / lineCount));
    const gathered = new Map<string, SearchCurves & { lines: SearchCurves['lines'][number][] }>();
    for (const { id, digest } of digests) {
      for (const { measure, lines } of digest.curves(points)) {
        for (const { source, x, y } of lines) {
          const curves = gathered.get(`${source} ${measure}`) ?? { measure, source, lines: [] };
          curves.lines.push({ id, x, y });
          gathered.set(`${source} ${measure}`, curves);
        }
      }
    }
    return [...gathered.values()];
  }
}
