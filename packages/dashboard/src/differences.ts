import { readFile } from 'node:fs/promises';
import { EntenteError, expandSearch, isRecord, parseJob, type Configuration } from '#core';

/** What tells a search's configurations apart. */
export interface Differences {
  readonly settings: readonly string[];
  /** By configuration, then in the order of `settings`. */
  readonly values: readonly (readonly string[])[];
}

/** From the search's job, since the leaderboard has only what the search sets, and not what a configuration inherits. */
export async function readDifferences(path: string): Promise<Differences> {
  try {
    const job = parseJob(JSON.parse(await readFile(path, 'utf8')));
    return differencesOf(job.search ? expandSearch(job, job.search).configurations : []);
  } catch (error) {
    const message = `${path} is damaged or from a later Entente, so the configurations' settings are left out.`;
    throw new EntenteError('folder', message, { cause: error });
  }
}

function differencesOf(configurations: readonly Configuration[]): Differences {
  const varied = new Set(configurations.flatMap(({ settings }) => Object.keys(settings)));
  const sections = [...new Set(Array.from(varied, (path) => path.split('.')[0]!))];
  const rows = configurations.map(({ job, settings: { nn_define: name } }) => {
    const parts: Readonly<Record<string, unknown>> = job;
    const net = varied.has('nn_define') && { nn_define: netText(job.nn_define, name) };
    return new Map(sections.flatMap((section) => leavesOf({ ...parts, ...net }[section], section)));
  });
  const paths = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  const settings = paths.filter((path) => rows.some((row) => row.get(path) !== rows[0]!.get(path)));
  return { settings, values: rows.map((row) => settings.map((path) => row.get(path) ?? '')) };
}

function leavesOf(value: unknown, path: string): [path: string, text: string][] {
  if (isRecord(value) || (Array.isArray(value) && value.some(isRecord)))
    return Object.entries(value).flatMap(([key, inner]) => leavesOf(inner, `${path}.${key}`));
  return value === undefined ? [] : [[path, textOf(value)]];
}

/** "wide: Linear(64), ReLU, Linear(3)". */
function netText(net: unknown, name: unknown): string {
  const layers = Object.values(net as object).map((layer: unknown) => {
    if (!isRecord(layer)) return textOf(layer);
    const { layer: type, ...settings } = layer;
    const values = Object.values(settings).map(textOf);
    return values.length > 0 ? `${textOf(type)}(${values.join(', ')})` : textOf(type);
  });
  return `${name === undefined ? '' : `${textOf(name)}: `}${layers.join(', ')}`;
}

function textOf(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}
