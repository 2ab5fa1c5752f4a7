import { existsSync } from 'node:fs';
import { counted, EntenteError, listOf, printable, quote, readJobFile, type Job, type Logger } from '#core';
import { checkPartyJob, createRegistry, rehearse, type Rehearsal, type RehearsalOptions } from '#trainers';
import type { Context } from '../context.js';
import type { CategoryFlags, FormatFlags } from '../declare/flags.js';
import { aligned, layerTable, sections } from './report.js';

interface Options extends CategoryFlags, FormatFlags {
  readonly data: string;
  readonly name?: string;
}

/** `entente check`. */
export async function run(
  [path = '']: readonly string[],
  options: Options,
  { plugins, log, print }: Context,
): Promise<void> {
  const { data, name: party, format, maxCategories, minCategoryRows } = options;
  const { job, within } = await readJobFile(path, log);
  const registry = createRegistry(plugins);
  within(() => checkPartyJob(job, registry));
  if (party !== undefined && job.parties.length > 0 && !job.parties.includes(party)) {
    throw new EntenteError('usage', `${path} has no party ${quote(party)}. Give --name one of ${listOf(job.parties)}.`);
  }
  const [start, limits] = [await startOf(job, log), { maxCategories, minCategoryRows }];
  const rehearsal = await rehearse(job, { path: data, format, limits, party, start, registry, log });
  const summary = rehearsal.source.summary?.();
  const columns = (summary?.columns ?? []).map(({ name, kind, missing, distinct }) => [
    name,
    distinct === undefined ? kind : `${kind} (${counted(distinct, 'value')})`,
    String(missing),
  ]);
  const text = sections(
    [`${data}: ${counted(rehearsal.source.rows, 'row')}`, ...(summary?.notes ?? [])].map(printable).join('\n'),
    columns.length > 0 && aligned([['Column', 'Type', 'Missing'], ...columns]),
    labelSection(rehearsal, summary?.classCounts),
    layerTable(rehearsal.model),
    'The data fits the job. Nothing was sent anywhere.',
  );
  print(text);
}

async function startOf({ initial_weights: path }: Job, log: Logger): Promise<RehearsalOptions['start']> {
  if (path === undefined) return undefined;
  if (!existsSync(path)) {
    log.warn(`initial_weights: ${path} is not here, so the data is not checked against that model. The server will.`);
    return undefined;
  }
  const { weights, checkpoint } = await (await import('#server')).readWarmStart(path);
  return { weights, schema: checkpoint?.meta.schema };
}

function labelSection({ source, model, absentClasses }: Rehearsal, counts?: ReadonlyMap<string, number>): string {
  const { task, label } = model.schema;
  if (task === 'regression') return `The label ${quote(label)} is a number (regression).`;
  const classes = source.description.classes;
  const rows = counts ? [...counts].map(([name, count]) => [name, String(count)]) : classes.map((name) => [name]);
  const absent = `The net is made for ${counted(absentClasses, 'more class', 'more classes')}, which other parties may have.`;
  return [
    `The label ${quote(label)} is a class (${task}).`,
    aligned([counts ? ['Class', 'Rows'] : ['Class'], ...rows]),
    ...(absentClasses > 0 ? [absent] : []),
  ].join('\n');
}
