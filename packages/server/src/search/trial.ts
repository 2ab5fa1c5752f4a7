import { join } from 'node:path';
import { configurationFolder, readIfPresent, type DataSchema, type ModelMeta } from '#core';
import { Model } from '#trainers';
import { roundRecord, type RoundRecord } from '../folder/history.js';
import { RUN_FILES, type Ending } from '../folder/manifest.js';
import type { Failure } from '../folder/search-file.js';
import { metaOf } from '../run/start.js';
import type { Candidate } from './plan.js';
import type { Contender, Verdict } from './rungs.js';
import { byScore, type Score, type Yardstick } from './scores.js';

export const DROPPED = 'Hyperband dropped it';

/** One configuration, and how it has fared. It holds no weights. */
export class Trial implements Contender {
  readonly number: number;
  readonly path: string;
  readonly meta: ModelMeta;
  last: RoundRecord | undefined;
  /** The last round that was measured beyond its training loss. */
  measured: RoundRecord | undefined;
  failure: Failure | undefined;
  verdict: Verdict = { limit: 0, dropped: false };
  #scores: Score[] = [];
  #model: Model | undefined;

  constructor(
    readonly candidate: Candidate,
    private readonly search: { readonly path: string; readonly schema: DataSchema; readonly yardstick: Yardstick },
    /** Its bracket's. */
    readonly rungs: readonly number[],
  ) {
    this.number = candidate.number;
    this.path = join(search.path, configurationFolder(this.number));
    this.meta = metaOf(candidate.plan, search.schema);
  }

  get model(): Model {
    return (this.#model ??= new Model(this.meta, this.candidate.plan.registry));
  }

  dropModel(): void {
    this.#model = undefined;
  }

  /** The rounds that count. */
  get round(): number {
    return this.last?.round ?? 0;
  }

  /** The last round that it may train as things stand. */
  get limit(): number {
    if (this.last?.stop_reason !== undefined) return this.round;
    return Math.min(this.verdict.limit, (this.failure?.round ?? Infinity) - 1);
  }

  /** Undefined while it may still train, or be dropped. */
  get ending(): Ending | undefined {
    const { failure, verdict, round, last } = this;
    if (verdict.dropped) return { status: 'stopped', reason: `${DROPPED} after round ${verdict.limit}.` };
    if (failure && round >= failure.round - 1) return { status: 'failed', reason: failure.reason };
    const { rounds } = this.candidate.job;
    const isThrough = verdict.limit === rounds && (round >= rounds || last?.stop_reason !== undefined);
    return isThrough ? { status: 'completed', reason: last?.stop_reason } : undefined;
  }

  /** The score that it is ranked by. */
  get score(): Score | undefined {
    return this.#scores[Math.min(this.round, this.verdict.limit) - 1];
  }

  get bestRound(): number | undefined {
    const best = this.#scores.reduce((at, score, i, all) => (byScore(score, all[at]!) < 0 ? i : at), 0);
    return this.last && best + 1;
  }

  scoreAfter(round: number): Score | 'pending' | 'failed' {
    if (round <= this.round) return this.#scores[round - 1]!;
    if (this.last?.stop_reason !== undefined) return this.#scores.at(-1)!;
    return this.failure && this.failure.round <= round ? 'failed' : 'pending';
  }

  note(record: RoundRecord): void {
    const [score, before] = [this.search.yardstick.of(record), this.#scores.at(-1)];
    // Between validations the last one stands.
    const standing = score.standIn && before && !before.standIn ? before : score;
    while (this.#scores.length < record.round) this.#scores.push(standing);
    this.last = record;
    if (record.validation ?? record.training) this.measured = record;
  }

  /** Starts again from its folder's history. */
  async readHistory(): Promise<void> {
    [this.#scores, this.last, this.measured] = [[], undefined, undefined];
    for (const record of await recordsIn(this.path)) this.note(record);
  }
}

/** The history in a run folder that need not be open. */
export async function recordsIn(folder: string): Promise<RoundRecord[]> {
  const text = (await readIfPresent('folder', join(folder, RUN_FILES.history)))?.toString() ?? '';
  return text.split('\n').flatMap((line) => recordOn(line) ?? []);
}

/** Undefined for a line that a crash has torn, which opening the folder mends. */
function recordOn(line: string): RoundRecord | undefined {
  try {
    return roundRecord.parse(JSON.parse(line));
  } catch {
    return undefined;
  }
}
