import { z } from 'zod';
import {
  conflict,
  EntenteError,
  jobForParty,
  parseSettings,
  within,
  type DataSchema,
  type Job,
  type Registry,
} from '#core';
import { directionOf, directionsFor, type Directions } from '../metrics/directions.js';
import type { Direction } from '../metrics/metric.js';
import type { CallbackPlugin, Watch } from './plugin.js';

export type Side = 'server' | 'trainer';

const KEYS = { server: 'callbacks', trainer: 'trainer.callbacks' };

const layerName = z.union([z.string(), z.number().transform(String)], 'must name a layer, such as 0 or "2.1".');
const entries = z.array(z.looseObject({ name: z.string(), layers: z.array(layerName).min(1).optional() })).default([]);

/** A callback as the job lists it. This much can be read without its plugin. */
export interface Entry {
  readonly name: string;
  /** For messages: "callbacks[0]". */
  readonly place: string;
  readonly layers: readonly string[];
  readonly given: Readonly<Record<string, unknown>>;
}

/** Where a watched measure comes from. A `plugin`'s is known only by the mode that the job gives it. */
export interface Watched {
  readonly direction: Direction;
  readonly source: 'training' | 'validation' | 'plugin';
}

/** A callback that is ready to be started. */
export interface PlannedCallback extends Omit<Entry, 'given'> {
  readonly create: CallbackPlugin['create'];
  readonly settings: unknown;
  readonly watched: ReadonlyMap<string, Watched>;
}

export function entriesOf(job: Job, side: Side): Entry[] {
  const listed = parseSettings(entries, side === 'server' ? job.callbacks : job.trainer.callbacks, KEYS[side]);
  return listed.map(({ name, layers = [], ...given }, i) => ({ name, place: `${KEYS[side]}[${i}]`, layers, given }));
}

/** Those of the job's trainer, and those of each party that has its own. Some come more than once. */
export function allTrainerEntries(job: Job): Entry[] {
  const jobs = [job, ...Object.keys(job.party_settings).map((party) => jobForParty(job, party))];
  return jobs.flatMap((own) => entriesOf(own, 'trainer'));
}

/** Checks one side's callbacks against their plugins and against the measures that the job can have. */
export function planCallbacks(job: Job, side: Side, registry: Registry, schema?: DataSchema): PlannedCallback[] {
  return entriesOf(job, side).map(({ given, ...entry }) => {
    const plugin = within(`${entry.place}.name`, () => registry.get<CallbackPlugin>('callback', entry.name));
    const settings = parseSettings(plugin.settings, given, entry.place);
    return within(entry.place, () => {
      if ((plugin.freezes ?? false) !== entry.layers.length > 0) {
        const fault = plugin.freezes
          ? 'needs layers. List those that it may freeze or unfreeze'
          : 'freezes nothing. Remove layers';
        throw new EntenteError('job', `${entry.name} ${fault}.`);
      }
      const directions = directionsFor(job, registry, schema);
      const watched = new Map(plugin.watches?.(settings).map((watch) => [watch.measure, resolve(watch, directions)]));
      return { ...entry, settings, watched, create: plugin.create.bind(plugin) };
    });
  });
}

function resolve({ measure, mode }: Watch, directions: Directions): Watched {
  if (measure === 'train_loss' && !directions.has(measure)) throw conflict('privacy', 'watchedLoss');
  const chosen = mode && (mode === 'min' ? 'lower' : 'higher');
  if (chosen && !directions.has(measure)) return { direction: chosen, source: 'plugin' };
  const direction = chosen ?? directionOf(measure, directions);
  return { direction, source: measure === 'train_loss' ? 'training' : 'validation' };
}

/** Refuses callbacks that watch a validation measure. `lack` says why there is none, and what to do. */
export function refuseValidation(callbacks: readonly PlannedCallback[], lack: string): void {
  for (const { place, watched } of callbacks) {
    const [measure] = [...watched].find(([, { source }]) => source === 'validation') ?? [];
    if (measure) throw new EntenteError('job', `${place}: it watches the validation's ${measure}, but ${lack}`);
  }
}
