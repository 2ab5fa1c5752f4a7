import type { TrackedEnding, TrackedPoint, TrackedRun, TrackerSession } from '../tracker.js';
import type { Artifacts } from './artifacts.js';
import { keyFor, paramsOf, tagFor, type Metric, type Pair } from './limits.js';
import type { RemoteRun } from './remote-run.js';

/** The run's revision, and how many of its points MLflow has. It travels with the last of them. */
const SENT_TAG = 'entente.sent';
const REASON_TAG = 'entente.reason';
const STATUSES = { completed: 'FINISHED', stopped: 'KILLED', failed: 'FAILED' } as const;

/** Brings one MLflow run up to date. What it holds is asked of MLflow, so nothing about it is stored here. */
export class MlflowSession implements TrackerSession {
  held: number;
  readonly keep: TrackerSession['keep'];
  readonly #latest: ReadonlyMap<string, Metric>;
  readonly #values = new Map<string, Map<number, number>>();
  #running: boolean;
  #reason: string;

  constructor(
    private readonly run: TrackedRun,
    private readonly remote: RemoteRun,
    artifacts: Artifacts | undefined,
  ) {
    const { info, data } = remote.found;
    const [revision, count] = (data.tags.get(SENT_TAG) ?? '').split(':').map(Number);
    this.held = revision === run.revision && Number.isInteger(count) ? count! : 0;
    this.keep = artifacts?.keep.bind(artifacts);
    this.#latest = new Map(data.metrics.map((metric) => [metric.key, metric]));
    this.#running = info.status === 'RUNNING';
    this.#reason = data.tags.get(REASON_TAG) ?? '';
  }

  /** A parameter cannot change in MLflow, but `rounds` can on resuming. Its new value becomes a tag. */
  async begin(tags: readonly Pair[]): Promise<void> {
    const { info, data } = this.remote.found;
    const wanted = paramsOf(this.run.job);
    const changes = wanted.flatMap(({ key, value }) => {
      const tag = tagFor(`changed.${key}`, value);
      return (data.params.get(key) ?? value) !== value || data.tags.has(tag.key) ? [tag] : [];
    });
    await this.remote.log({
      params: wanted.filter(({ key }) => !data.params.has(key)),
      tags: [...tags, ...changes].filter(({ key, value }) => data.tags.get(key) !== value),
    });
    // A finished run stays so unless it gets more rounds.
    if (info.status !== 'FINISHED') await this.#resume();
  }

  async add(points: readonly TrackedPoint[]): Promise<void> {
    const metrics: Metric[] = [];
    for (const { step, time: timestamp, measures } of points) {
      for (const [name, value] of Object.entries(measures)) {
        const metric = { key: keyFor(name), value, step, timestamp };
        const latest = this.#latest.get(metric.key);
        if (!latest || step > latest.step || (await this.#differs(metric, latest))) metrics.push(metric);
      }
    }
    if (metrics.length > 0) await this.#resume();
    const held = this.held + points.length;
    await this.remote.log({ metrics, tags: [tagFor(SENT_TAG, `${this.run.revision}:${held}`)] });
    this.held = held;
  }

  async end({ status, reason = '', time, winner, positiveClass }: TrackedEnding): Promise<void> {
    const facts = Object.entries<string | number | undefined>(winner ?? {});
    const tags = facts.map(([key, value]) => tagFor(`winner.${key}`, String(value ?? '')));
    if (positiveClass !== undefined) tags.push(tagFor('positive_class', positiveClass));
    await this.remote.log({ tags });
    await this.#setReason(reason);
    await this.remote.setStatus(STATUSES[status], time);
    this.#running = false;
  }

  /** For a step that MLflow has already: whether its round has run again since, with another result. */
  async #differs({ key, step, timestamp, value }: Metric, latest: Metric): Promise<boolean> {
    if (timestamp <= latest.timestamp) return false;
    if (!this.#values.has(key)) this.#values.set(key, await this.remote.valuesOf(key));
    return this.#values.get(key)!.get(step) !== value;
  }

  async #resume(): Promise<void> {
    if (this.#running) return;
    await this.remote.setStatus('RUNNING');
    await this.#setReason('');
    this.#running = true;
  }

  async #setReason(reason: string): Promise<void> {
    if (reason !== this.#reason) await this.remote.log({ tags: [tagFor(REASON_TAG, reason)] });
    this.#reason = reason;
  }
}
