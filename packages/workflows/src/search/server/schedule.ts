import { visitOrder } from '#core';

/** One task at work, and the next already at the party, so that it never waits for a transfer. */
const TASKS_PER_PARTY = 2;
/** Each round that is being validated and saved holds its model in memory. */
const MOST_CLOSING = 4;
/** Configurations are favoured in groups of about this many, so that the parties' compiled graphs get used again. */
const GROUP_SIZE = 16;

/** Where a configuration's model stands. */
export interface Whereabouts {
  /** Visits so far, over all rounds. */
  readonly hops: number;
  /** Rounds that count. */
  readonly closed: number;
  /** How many rounds it may train before the one before them counts. */
  readonly lead: number;
}

export type HopEvent =
  /** For each configuration, the last round that it may train as things stand. */
  | { readonly type: 'allowed'; readonly limits: readonly number[] }
  | { readonly type: 'hopped'; readonly configuration: number; readonly seconds: number }
  /** What the party sent back no longer takes up memory. */
  | { readonly type: 'freed'; readonly party: string }
  | { readonly type: 'closed'; readonly configuration: number };

export interface Hop {
  readonly configuration: number;
  readonly round: number;
  readonly party: string;
}

export type HopEffect =
  | ({ readonly type: 'hop' } & Hop)
  /** The model has been to every party: validate it, and make the round count. */
  | { readonly type: 'close'; readonly configuration: number; readonly round: number };

interface Itinerary {
  readonly configuration: number;
  readonly route: readonly string[];
  readonly group: number;
  readonly lead: number;
  hops: number;
  closed: number;
  limit: number;
  away: boolean;
  closing: boolean;
  readonly timed: { hops: number; seconds: number };
}

/**
 * Decides which model goes to which party when. Each model's route is fixed, so this changes how long a search takes and
 * never its result. It has no sockets, disk or clock: events go in, and effects come out.
 */
export class HopSchedule {
  readonly #models: Itinerary[];
  readonly #tasks: Map<string, number>;

  /** `roster` is in name order. Nothing moves until it is `allowed` to. */
  constructor(roster: readonly string[], models: readonly Whereabouts[]) {
    const size = Math.max(GROUP_SIZE, 2 * roster.length);
    const groups = Math.max(1, Math.round(models.length / size));
    this.#tasks = new Map(roster.map((party) => [party, 0]));
    this.#models = models.map((model, configuration) => ({
      ...model,
      configuration,
      route: visitOrder(roster, configuration),
      group: Math.floor((configuration * groups) / models.length),
      limit: 0,
      away: false,
      closing: false,
      timed: { hops: 0, seconds: 0 },
    }));
  }

  handle(event: HopEvent): HopEffect[] {
    this.#apply(event);
    return [...this.#closes(), ...this.#hops()];
  }

  /** The party that a model is at or needs next. Undefined if it has no visit left for now. */
  partyOf(configuration: number): string | undefined {
    const model = this.#models[configuration]!;
    return roundOf(model) <= model.limit ? nextParty(model) : undefined;
  }

  /** The configurations that are with a party, and those that have a round being closed. */
  underWay(): { away: number[]; closing: number[] } {
    const numbers = (flag: 'away' | 'closing'): number[] =>
      this.#models.filter((model) => model[flag]).map(({ configuration }) => configuration);
    return { away: numbers('away'), closing: numbers('closing') };
  }

  isUnderWay(configuration: number): boolean {
    const { away, closing } = this.#models[configuration]!;
    return away || closing;
  }

  #apply(event: HopEvent): void {
    if (event.type === 'allowed') {
      for (const model of this.#models) model.limit = event.limits[model.configuration]!;
    } else if (event.type === 'freed') this.#tasks.set(event.party, this.#tasks.get(event.party)! - 1);
    else {
      const model = this.#models[event.configuration]!;
      if (event.type === 'closed') [model.closing, model.closed] = [false, model.closed + 1];
      else {
        [model.away, model.hops] = [false, model.hops + 1];
        model.timed.hops++;
        model.timed.seconds += event.seconds;
      }
    }
  }

  #closes(): HopEffect[] {
    const room = MOST_CLOSING - this.#models.filter(({ closing }) => closing).length;
    const due = this.#models.filter(
      (model) => !model.closing && model.closed < Math.min(roundOf(model) - 1, model.limit),
    );
    return due
      .sort((a, b) => a.closed - b.closed)
      .slice(0, room)
      .map((model) => {
        model.closing = true;
        return { type: 'close', configuration: model.configuration, round: model.closed + 1 };
      });
  }

  #hops(): HopEffect[] {
    const hasRoom = (party: string): boolean => this.#tasks.get(party)! < TASKS_PER_PARTY;
    const effects: HopEffect[] = [];
    for (const model of this.#models.filter((model) => isReady(model) && hasRoom(nextParty(model))).sort(byUrgency)) {
      const party = nextParty(model);
      if (!hasRoom(party)) continue;
      this.#tasks.set(party, this.#tasks.get(party)! + 1);
      model.away = true;
      effects.push({ type: 'hop', configuration: model.configuration, round: roundOf(model), party });
    }
    return effects;
  }
}

/** The round of its next visit. */
function roundOf({ hops, route }: Itinerary): number {
  return Math.floor(hops / route.length) + 1;
}

function nextParty({ hops, route }: Itinerary): string {
  return route[hops % route.length]!;
}

function isReady(model: Itinerary): boolean {
  return !model.away && roundOf(model) <= Math.min(model.limit, model.closed + 1 + model.lead);
}

/** The longest way to go comes first, so that no slow model is left to finish alone. */
function byUrgency(a: Itinerary, b: Itinerary): number {
  return a.group - b.group || secondsLeft(b) - secondsLeft(a) || a.hops - b.hops;
}

/** One that has not been timed yet may be the slowest. */
function secondsLeft({ limit, route, hops, timed }: Itinerary): number {
  return timed.hops === 0 ? Number.MAX_VALUE : ((limit * route.length - hops) * timed.seconds) / timed.hops;
}
