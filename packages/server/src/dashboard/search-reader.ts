import { join } from 'node:path';
import { configurationFolder, leaderboardFile, type Json } from '#core';
import { RUN_FILES } from '../folder/manifest.js';
import { HistoryReader } from './history-reader.js';
import type { Search, SearchCurves } from './view.js';

const MOST_POINTS = { line: 500, all: 60_000 };
/** However many lines there are, each keeps its shape. */
const FEWEST_POINTS = 8;

export async function readSearch(path: string): Promise<Search | undefined> {
  const leaderboard = await leaderboardFile.read(path);
  if (!leaderboard) return undefined;
  const { summary, configurations } = leaderboard;
  const settings = [...new Set(configurations.flatMap((entry) => Object.keys(entry.settings)))];
  return {
    method: summary.method,
    mode: summary.mode,
    measure: summary.measure,
    direction: summary.direction === 'min' ? 'lower' : 'higher',
    finished: summary.finished,
    winner: summary.winner,
    roundsTrained: summary.rounds_trained,
    roundsPlanned: summary.rounds_planned,
    settings,
    configurations: configurations.map((entry) => ({
      id: entry.configuration,
      rank: entry.rank,
      status: entry.status,
      reason: entry.reason,
      party: entry.party,
      rounds: entry.rounds,
      score: entry.score,
      values: settings.map((setting) => textOf(entry.settings[setting])),
    })),
  };
}

function textOf(value: Json | undefined = ''): string {
  if (typeof value === 'number' && !Number.isInteger(value)) return String(Number(value.toPrecision(4)));
  return typeof value === 'string' ? value : JSON.stringify(value);
}

/** Follows the histories of a search's configurations. */
export class SearchCurvesReader {
  readonly #histories = new Map<number, { reader: HistoryReader; rounds: number }>();
  #curves: SearchCurves[] = [];

  constructor(private readonly folder: string) {}

  /** `tried` reports a history that cannot be read, and the others are still drawn. */
  async read(search: Search, tried: (read: () => Promise<void>) => Promise<unknown>): Promise<SearchCurves[]> {
    let changed = false;
    for (const { id, rounds } of search.configurations) {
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
    return this.#curves;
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
