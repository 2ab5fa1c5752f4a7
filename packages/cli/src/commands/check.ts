import { existsSync } from 'node:fs';
import { checkPluginJob, limitsOf } from '#client';
import {
  counted,
  EntenteError,
  isExternal,
  isNetJob,
  listOf,
  messageOf,
  MOST_SECURE_PARTIES,
  printable,
  quote,
  readJobFile,
  UnknownPluginError,
  type DataDescription,
  type Job,
  type Logger,
  type Plugin,
} from '#core';
import { flagged, type DataSummary } from '#data';
import { checkPartyJob, createRegistry, dryRun, fitsOnnx, type DryRun, type DryRunOptions } from '#trainers';
import {
  checkPartySettings,
  checkPolicyOnData,
  checkPolicyOnJob,
  checkScriptOptions,
  createWorkflowRegistry,
  describeConsent,
  modelWorkflowOf,
  planPluginJob,
  readPolicy,
  readWarmStart,
  searchAsOffered,
} from '#workflows';
import type { Context } from '../context.js';
import type { CategoryFlags, DataFormatFlags } from '../declare/flags.js';
import { aligned, layerTable, sections } from '../layout.js';
import { withLimits } from '../party-flags.js';
import { checkScript } from './check-script.js';
import { dryRunSearch } from './check-search.js';

interface Options extends CategoryFlags, DataFormatFlags {
  readonly data: string;
  readonly name?: string;
  readonly policy?: string;
  readonly run?: string;
  readonly runTimeout?: number;
}

/** `entente check`. */
export async function run([path = '']: readonly string[], options: Options, context: Context): Promise<void> {
  const { plugins, log, print } = context;
  const { data, name: party, dataFormat: format } = options;
  const { job, within } = await readJobFile(path, log);
  if (party !== undefined && job.parties.length > 0 && !job.parties.includes(party)) {
    throw new EntenteError('usage', `${path} has no party ${quote(party)}. Give --name one of ${listOf(job.parties)}.`);
  }
  const policy = options.policy === undefined ? {} : await readPolicy(options.policy, createWorkflowRegistry(plugins));
  const verdict = `The data fits the job${options.policy === undefined ? '' : ', and the policy allows it'}. Nothing was sent anywhere.`;
  checkScriptOptions(options);
  if (isNetJob(job) && isExternal(job)) {
    within(() => checkAsServer(job, plugins, log));
    const report = await checkScript(job, { ...options, policy: withLimits(policy, options) }, context);
    return print(sections(report, verdict.replace('The data', 'The script')));
  }
  if (options.run !== undefined)
    throw new EntenteError('usage', '--run is for a job with trainer: external. Leave it out.');
  if (!isNetJob(job)) {
    const roster = job.parties.length > 0 ? {} : { parties: ANY_ROSTER.parties, min_parties: undefined };
    const { workflow } = within(() => planPluginJob({ ...job, ...roster }, plugins));
    const own = { data, format, policy: withLimits(policy, options), log };
    const { rows, notes, consent } = await checkPluginJob({ ...own, job, workflow });
    return print(sections(dataSection(data, rows, notes), consent, verdict));
  }
  const registry = createRegistry(plugins);
  within(() => checkPartyJob(job, registry));
  within(() => checkAsServer(job, plugins, log));
  const start = await startOf(job, log);
  const offered = job.search
    ? await searchAsOffered(job)
    : { ...job, initial_weights: start?.digest ?? job.initial_weights };
  checkPolicyOnJob(policy, offered, log);
  const limits = limitsOf(withLimits(policy, options));
  const tryOut = async (own: Job, earlier?: DryRun): Promise<DryRun> => {
    const from = own.initial_weights === job.initial_weights ? start : await startOf(own, log);
    const result = await dryRun(own, {
      path: data,
      format,
      limits,
      party,
      start: from,
      source: earlier?.source,
      registry,
      log,
    });
    checkPolicyOnData(policy, own, result, log);
    return result;
  };
  const { tried, report } = job.search
    ? await dryRunSearch(job, job.search, tryOut)
    : { tried: await tryOut(job), report: undefined };
  const summary = tried.source.summary?.();
  const text = sections(
    dataSection(data, tried.source.rows, summary?.notes ?? []),
    columnTable(summary?.columns ?? [], tried.source.description),
    flagSection(tried, job),
    labelSection(tried, summary?.classCounts),
    report ?? layerTable(tried.model),
    tried.heldOut !== undefined &&
      `validation.share holds ${counted(tried.heldOut, 'row')} out of training, unless the party has --validate.`,
    !fitsOnnx(tried.model) &&
      'The model is too large for one ONNX file, so the run will have no exports. It can be exported as safetensors.',
    guaranteeOf(tried),
    describeConsent(policy, offered, tried),
    verdict,
  );
  print(text);
}

/** A job may leave its parties to `simulate`. What depends on them cannot be checked then. */
const ANY_ROSTER = {
  parties: Array.from({ length: MOST_SECURE_PARTIES }, (_, i) => `p${i}`),
  party_settings: {},
  min_parties: undefined,
  fraction: 1,
};

function checkAsServer(job: Job, plugins: readonly Plugin[], log: Logger): void {
  const whole = job.parties.length > 0 ? job : { ...job, ...ANY_ROSTER };
  checkPartySettings(whole);
  try {
    modelWorkflowOf(whole).plan(whole, plugins);
  } catch (error) {
    // These run at the server, so a party need not have their plugins. The trainer's callbacks were checked before.
    if (!['strategy', 'callback'].includes(UnknownPluginError.behind(error)?.kind ?? '')) throw error;
    log.warn(`The server will refuse this job unless it has a plugin. ${messageOf(error)}`);
  }
}

function dataSection(data: string, rows: number, notes: readonly string[]): string {
  return [`${data}: ${counted(rows, 'row')}`, ...notes].map(printable).join('\n');
}

function columnTable(columns: DataSummary['columns'], description: DataDescription): string | false {
  const reported = new Map(description.columns.map(({ name, categories }) => [name, categories]));
  const dates = new Set(description.columns.flatMap(({ name, unusedDates }) => (unusedDates ? [name] : [])));
  const rows = columns.map(({ name, kind, missing, distinct }) => [
    name,
    dates.has(name) ? 'dates, left out' : distinct === undefined ? kind : `${kind} (${counted(distinct, 'value')})`,
    String(missing),
    listOf(reported.get(name)?.map(quote) ?? []),
  ]);
  const untold = new Set(description.columns.flatMap(({ name, kind }) => (kind === 'empty' ? [name] : [])));
  const sparse = columns
    .filter(({ name, kind }) => kind !== 'empty' && untold.has(name))
    .map(({ name }) => quote(name));
  const note = `\nThe server is told neither the type nor the sums of ${listOf(sparse)}, where too few cells are filled.`;
  const header = ['Column', 'Type', 'Missing', 'Categories that the server is told'];
  return rows.length > 0 && aligned([header, ...rows]) + (sparse.length > 0 ? note : '');
}

function guaranteeOf({ protection }: DryRun): string | false {
  if (!protection) return false;
  const { count, unit, delta } = protection;
  return `Differential privacy protects each of ${counted(count, unit, unit === 'row' ? 'rows' : 'people')}, at delta ${delta}.`;
}

function flagSection({ model }: DryRun, { dataset }: Job): string | false {
  const gapped = flagged(model.schema, 'missingFlag').map(quote);
  const open = dataset.missing_flags === true ? " In a run, the federation's gaps decide." : '';
  const bounded = flagged(model.schema, 'limitFlag').map(quote);
  const lines = [
    ...(gapped.length > 0 ? [`A flag marks the empty cells of ${listOf(gapped)}.${open}`] : []),
    ...(bounded.length > 0 ? [`A flag marks the cells of ${listOf(bounded)} that give only a bound.`] : []),
  ];
  return lines.length > 0 && lines.join('\n');
}

/** In a job's digest, `digest` stands for the path. */
type Start = NonNullable<DryRunOptions['start']> & { readonly digest: string };

async function startOf({ initial_weights: path }: Job, log: Logger): Promise<Start | undefined> {
  if (path === undefined) return undefined;
  if (!existsSync(path)) {
    log.warn(`initial_weights: ${path} is not here, so the data is not checked against that model. The server will.`);
    return undefined;
  }
  const { weights, checkpoint, digest } = await readWarmStart(path);
  return { weights, schema: checkpoint?.meta.schema, digest };
}

function labelSection({ source, model, absentClasses }: DryRun, counts?: ReadonlyMap<string, number>): string {
  const { task, label, perPixel, labelScaling } = model.schema;
  const scaled = labelScaling ? ', which the net learns standardised' : '';
  if (task === 'regression') return `The label ${quote(label)} is a number (regression)${scaled}.`;
  const classes = source.description.classes;
  const rows = counts ? [...counts].map(([name, count]) => [name, String(count)]) : classes.map((name) => [name]);
  const told = classes.length > 0 ? `only of ${listOf(classes.map(quote))}` : 'of no class';
  const absent = `The net is made for ${counted(absentClasses, 'more class', 'more classes')}, which other parties may have.`;
  return [
    `The label ${quote(label)} is a class (${task}).`,
    aligned([counts ? ['Class', perPixel ? 'Pixels' : 'Rows'] : ['Class'], ...rows]),
    ...(counts && classes.length < counts.size ? [`The server is told ${told}.`] : []),
    ...(absentClasses > 0 ? [absent] : []),
  ].join('\n');
}
