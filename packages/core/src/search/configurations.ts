import { EntenteError, within } from '../errors.js';
import { identityDigest } from '../job/identity.js';
import { parseJob, type Job } from '../job/job.js';
import { isRecord, type Json, type JsonObject } from '../json.js';
import { listOf, quote } from '../text.js';
import { bracketsOf, type Bracket } from './brackets.js';
import { architectureOf, MOST_CONFIGURATIONS, type Choices, type SearchSettings } from './settings.js';
import { drawFrom, gridOf } from './space.js';

/** The data and who trains on it are the same for every configuration, so that their scores compare. */
const VARIABLE = ['optimizer', 'lr_schedule', 'loss', 'trainer', 'strategy', 'nn_define'];
/** These change nothing that a later round builds on. */
const INCIDENTAL = { keep_last: 1, party_measures: false, model_name: undefined, description: undefined };

const METHODS_OF: Partial<Record<keyof SearchSettings, readonly SearchSettings['method'][]>> = {
  space: ['grid', 'random', 'hyperband'],
  configurations: ['list', 'hyperband'],
  samples: ['random', 'hyperband'],
  eta: ['hyperband'],
  min_rounds: ['hyperband'],
  brackets: ['hyperband'],
};

/** One candidate of a search. */
export interface Configuration {
  /** From 0. */
  readonly number: number;
  /** What the search sets, with an architecture by its name. */
  readonly settings: Choices;
  /** A plain job. */
  readonly job: Job;
}

interface Expansion {
  readonly configurations: readonly Configuration[];
  /** A method that stops nothing early has one, without rungs. */
  readonly brackets: readonly Bracket[];
}

/** A search's configurations. They follow from the job alone, so the server and each party work them out alike. */
export function expandSearch(job: Job, search: SearchSettings): Expansion {
  checkKeys(search);
  const { choices, brackets = [{ first: 0, count: choices.length, rungs: [] }] } = choose(job, search);
  const nets = search.space?.nn_define ?? search.configurations?.flatMap(({ nn_define: net }) => (net ? [net] : []));
  const names = [...new Set(((nets ?? []) as Json[]).map((net) => JSON.stringify(net)))];
  const nameOf = (net: Json): string => architectureOf(net).name ?? `net ${names.indexOf(JSON.stringify(net))}`;
  const configurations = choices.map((chosen, number) =>
    within(`search: configuration ${number}`, () => ({
      number,
      job: jobWith(job, chosen),
      settings: chosen.nn_define === undefined ? chosen : { ...chosen, nn_define: nameOf(chosen.nn_define) },
    })),
  );
  return { configurations, brackets };
}

/**
 * Names each configuration by what it trains, so that a later search knows it under another number. In the jobs,
 * `initial_weights` must be the file's digest.
 */
export function configurationKeys(configurations: readonly Configuration[]): string[] {
  const duplicates = new Map<string, number>();
  return configurations.map(({ job }) => {
    const digest = identityDigest({ ...job, ...INCIDENTAL }).slice(0, 24);
    duplicates.set(digest, (duplicates.get(digest) ?? 0) + 1);
    return `${digest}-${duplicates.get(digest)!}`;
  });
}

function checkKeys(search: SearchSettings): void {
  for (const [key, methods] of Object.entries(METHODS_OF)) {
    if (search[key as keyof SearchSettings] === undefined || methods.includes(search.method)) continue;
    const message = `search.${key}: the method ${search.method} does not take it. Remove it, or set search.method to ${methods.join(' or ')}.`;
    throw new EntenteError('job', message);
  }
  if (search.space && search.configurations) {
    throw new EntenteError('job', 'search: has both space and configurations. Give Hyperband one of them.');
  }
}

function choose({ seed, rounds }: Job, search: SearchSettings): { choices: Choices[]; brackets?: Bracket[] } {
  const { method, space, configurations: listed, samples } = search;
  if (listed && (listed.length === 0 || listed.length > MOST_CONFIGURATIONS)) {
    throw new EntenteError('job', `search.configurations: must list from 1 to ${MOST_CONFIGURATIONS}.`);
  }
  if (method === 'list') return { choices: listed ?? missing('configurations', "List each one's settings.") };
  const given = (): Choices => space ?? missing('space', 'Give the values to try, such as optimizer.lr: [0.1, 0.01].');
  if (method === 'grid') return { choices: gridOf(given()) };
  if (method === 'random') {
    return { choices: drawFrom(given(), samples ?? missing('samples', 'Say how many to draw.'), seed) };
  }
  const room = bracketsOf(search, rounds, MOST_CONFIGURATIONS).reduce((sum, { count }) => sum + count, 0);
  const wanted = samples ?? listed?.length ?? room;
  if (wanted > room) {
    const message = `search: Hyperband's brackets hold ${room} configurations with these settings, not ${wanted}. Ask for fewer, or raise rounds.`;
    throw new EntenteError('job', message);
  }
  const choices = listed?.slice(0, wanted) ?? drawFrom(given(), wanted, seed);
  return { choices, brackets: bracketsOf(search, rounds, choices.length) };
}

function missing(key: string, advice: string): never {
  throw new EntenteError('job', `search.${key}: is missing. ${advice}`);
}

function jobWith(base: Job, choices: Choices): Job {
  let job = { ...base, search: undefined } as JsonObject;
  // A whole section first, so that it does not undo a setting within it.
  const paths = Object.keys(choices).sort((a, b) => a.split('.').length - b.split('.').length);
  for (const path of paths) {
    const keys = path.split('.');
    if (!VARIABLE.includes(keys[0]!) || keys.includes('') || keys.includes('__proto__')) {
      const message = `${quote(path)} cannot be varied. A path starts with one of ${listOf(VARIABLE)}, as in optimizer.lr.`;
      throw new EntenteError('job', message);
    }
    if (path === 'nn_define') {
      const { layers, initial_weights: weights = base.initial_weights } = architectureOf(choices[path]!);
      job = { ...job, nn_define: layers, initial_weights: weights };
    } else job = withValue(job, keys, choices[path]!, path) as JsonObject;
  }
  return parseJob(job);
}

/** A copy of `section` with the value set. Null removes the setting, so that its default holds. */
function withValue(section: Json | undefined, [key, ...rest]: readonly string[], value: Json, path: string): Json {
  if (key === undefined) return value;
  if (Array.isArray(section) && /^\d+$/.test(key) && Number(key) < section.length) {
    return (section as Json[]).with(Number(key), withValue(section[Number(key)] as Json, rest, value, path));
  }
  if (section !== undefined && !isRecord(section)) {
    throw new EntenteError('job', `${quote(path)} leads nowhere: the job has no ${quote(key)} there. Check the path.`);
  }
  const own: JsonObject = section ?? {};
  if (value === null && rest.length === 0) return Object.fromEntries(Object.entries(own).filter(([k]) => k !== key));
  return { ...own, [key]: withValue(Object.hasOwn(own, key) ? own[key] : undefined, rest, value, path) };
}
