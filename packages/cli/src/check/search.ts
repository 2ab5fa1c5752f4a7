import { canonicalJson, counted, EntenteError, expandSearch, hops, type Job, type SearchSettings } from '#core';
import type { DryRun } from '#trainers';
import { settingText } from '../search-summary.js';
import { aligned } from '../layout.js';

const MOST_ROWS = 30;

/** Dry-runs a search's configurations. Returns the first that fits, and a report on all. */
export async function dryRunSearch(
  job: Job,
  search: SearchSettings,
  tryOut: (job: Job, earlier: DryRun | undefined) => Promise<DryRun>,
): Promise<{ tried: DryRun; report: string }> {
  const { configurations, brackets } = expandSearch(job, search);
  const results = new Map<string, number | EntenteError>();
  let first: DryRun | undefined;
  const dryRunOne = async (own: Job): Promise<number | EntenteError> => {
    try {
      const tried = await tryOut(own, first);
      first ??= tried;
      return tried.model.parameterCount;
    } catch (error) {
      if (error instanceof EntenteError && ['job', 'model', 'plugin', 'policy'].includes(error.code)) return error;
      throw error;
    }
  };
  const rows = [];
  for (const { number, settings, job: own } of configurations) {
    // No rate can make data unfit.
    const key = canonicalJson({ ...own, optimizer: { ...own.optimizer, lr: 0 } });
    const result = results.get(key) ?? (await dryRunOne(own));
    results.set(key, result);
    rows.push({ number, settings, result });
  }
  const invalid = rows.flatMap(({ number, result }) => (typeof result === 'number' ? [] : { number, error: result }));
  if (!first) throw invalid[0]!.error;
  const paths = [...new Set(rows.flatMap(({ settings }) => Object.keys(settings)))];
  const table = rows
    .slice(0, MOST_ROWS)
    .map(({ number, settings, result }) => [
      String(number),
      ...paths.map((path) => settingText(settings[path])),
      typeof result === 'number' ? String(result) : 'does not fit',
    ]);
  const stages = brackets.map(({ count, rungs }, i) => {
    const cuts = rungs.map(({ round, keep }) => `, ${keep} after round ${round}`).join('');
    return `Bracket ${i}: ${counted(count, 'configuration')}${cuts}.`;
  });
  const lines = [
    `The search (${search.method}, ${search.mode}) has ${counted(rows.length, 'configuration')}.`,
    aligned([['Config', ...paths, 'Parameters'], ...table]),
    ...(rows.length > MOST_ROWS ? [`and ${rows.length - MOST_ROWS} more`] : []),
    ...(search.method === 'hyperband' ? stages : []),
    ...invalid
      .slice(0, MOST_ROWS)
      .map(({ number, error }) => aligned([[`Configuration ${number} will fail: ${error.message}`]])),
    ...(hops(job)
      ? ['Models hop: the server and the next party see the weights just as this party has trained them.']
      : []),
  ];
  return { tried: first, report: lines.join('\n') };
}
