import { join } from 'node:path';
import { z } from 'zod';
import { JsonFormat, type JsonObject, type Measures, type Tensors } from '#core';
import {
  hasHistograms,
  histogramsOf,
  Journal,
  TRACKING,
  type RunSource,
  type TrackedEnding,
  type TrackedPoint,
  type TrackedRun,
} from '#tracking';
import type { EpochReport, StepsReport, TrainingObserver } from '#trainers';

const factsSchema = z.object({
  id: z.string(),
  name: z.string(),
  party: z.string(),
  job: z.custom<JsonObject>(),
  start_time: z.number(),
  ending: z
    .object({ status: z.enum(['completed', 'stopped', 'failed']), reason: z.string().optional(), time: z.number() })
    .optional(),
});

/** `tracking/run.json`: what a tracker has to know of the run when the server is long gone. */
type Facts = z.output<typeof factsSchema>;
const factsFile = new JsonFormat(1, factsSchema);
const factsPath = (folder: string): string => join(folder, TRACKING, 'run.json');

/** What a round holds, in its order. */
const [TRAINING, TRAINED] = [0, 1];

interface PlacedPoint extends TrackedPoint {
  /** How far training has got, which only ever rises: the round, the stage in it, and the step. */
  readonly place: readonly [number, number, number];
  /** The last round that was validated. It counts apart, since a model that hops trains on in the meantime. */
  readonly validated?: number | undefined;
}

export interface FeedSetup {
  readonly parent: PartyFeed | undefined;
  /** Every how many steps one is kept. */
  readonly every: number;
  readonly onPoints: (feed: PartyFeed) => void;
  readonly onFailure: (error: unknown) => void;
}

/** A party's own measures in one run. A round that is trained again adds only what its first attempt did not reach. */
export class PartyFeed implements RunSource, TrainingObserver {
  #broken = false;

  private constructor(
    private readonly folder: string,
    readonly journal: Journal<PlacedPoint>,
    private facts: Facts,
    private readonly setup: FeedSetup,
  ) {}

  /** Opens what was saved in `folder`, if anything was. */
  static async reopen(folder: string, setup: FeedSetup): Promise<PartyFeed | undefined> {
    const facts = await factsFile.read(factsPath(folder));
    return facts && new PartyFeed(folder, await Journal.open(folder, facts.id), facts, setup);
  }

  static async open(folder: string, now: Omit<Facts, 'start_time'>, setup: FeedSetup): Promise<PartyFeed> {
    const facts = { ...now, start_time: (await factsFile.read(factsPath(folder)))?.start_time ?? Date.now() };
    const feed = new PartyFeed(folder, await Journal.open(folder, facts.id), facts, setup);
    await feed.noteEnding(undefined);
    return feed;
  }

  get run(): TrackedRun {
    const { id, name, party, job, start_time: startTime } = this.facts;
    const { folder, journal, setup } = this;
    return { id, name, party, job, startTime, folder, parent: setup.parent?.run, revision: journal.revision };
  }

  get secret(): boolean {
    return this.facts.job.privacy !== undefined;
  }

  get ending(): TrackedEnding | undefined {
    return this.facts.ending;
  }

  async noteEnding(ending: TrackedEnding | undefined): Promise<void> {
    this.facts = { ...this.facts, ending };
    await factsFile.write(factsPath(this.folder), this.facts);
  }

  steps({ round, firstStep, losses }: StepsReport): void {
    const time = Date.now();
    const points: PlacedPoint[] = [];
    losses.forEach((loss, index) => {
      const step = firstStep + index;
      if (step % this.setup.every !== 0 || !Number.isFinite(loss)) return;
      points.push({ step, time, measures: { 'step/loss': loss }, place: [round, TRAINING, step] });
    });
    this.#append(points);
  }

  epoch({ round, lastStep: step, loss, lr }: EpochReport): void {
    const measures = finite('epoch/', { loss, lr });
    this.#append([{ step, time: Date.now(), measures, place: [round, TRAINING, step + 0.5] }]);
  }

  trained(round: number, measures: Measures, weights: Tensors): void {
    const histograms = hasHistograms(round) || round === this.facts.job.rounds ? histogramsOf(weights) : undefined;
    const point = { step: round, time: Date.now(), measures: finite('', measures), histograms };
    this.#append([{ ...point, place: [round, TRAINED, 0] }]);
  }

  validated(round: number, measures: Measures): void {
    const { place = [0, TRAINING, 0], validated = -1 } = this.journal.last ?? {};
    const point = { step: round, time: Date.now(), measures: finite('validation/', measures) };
    if (round > validated) this.#write([{ ...point, place, validated: round }]);
  }

  #append(points: readonly PlacedPoint[]): void {
    const { last } = this.journal;
    const fresh = points.filter(({ place }) => !last || isAfter(place, last.place));
    this.#write(fresh.map((point) => ({ ...point, validated: last?.validated })));
  }

  #write(points: readonly PlacedPoint[]): void {
    if (this.#broken || points.length === 0) return;
    try {
      this.journal.append(points);
      this.setup.onPoints(this);
    } catch (error) {
      this.#broken = true;
      this.setup.onFailure(error);
    }
  }
}

function isAfter(a: readonly number[], b: readonly number[]): boolean {
  const at = a.findIndex((value, index) => value !== b[index]);
  return at >= 0 && a[at]! > b[at]!;
}

function finite(prefix: string, measures: Measures): Measures {
  const entries = Object.entries(measures).filter(([, value]) => Number.isFinite(value));
  return Object.fromEntries(entries.map(([name, value]) => [prefix + name, value]));
}
