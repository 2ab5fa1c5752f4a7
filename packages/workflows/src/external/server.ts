import { existsSync } from 'node:fs';
import { totalmem } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import {
  bytesIn,
  counted,
  EntenteError,
  listOf,
  quote,
  specsOf,
  writeSafetensors,
  type Job,
  type Measures,
  type ModelMeta,
  type Plugin,
  type TensorSpec,
} from '#core';
import { totalsSegment } from '#protocol';
import { announceWaiting, checkRoster, measuresFault, type Answer, type RunContext, type Sum } from '#server';
import { createRegistry, externalTensors, Model, NO_SCHEMA, planCallbacks } from '#trainers';
import { ownMeasuresOf, type TrainingContext } from '../training/server/context.js';
import type { RunResult } from '../training/server/delivery.js';
import type { Pooling } from '../training/server/party-validation.js';
import { planMerging, type Plan } from '../training/server/plan.js';
import { trainingServer } from '../training/server/server.js';
import { metaOf, requireStart, type SingleRun } from '../training/server/start.js';
import { measuresOverRows } from '../training/server/updates/round-updates.js';
import { checkRowsOfSum } from '../training/server/updates/summed-updates.js';
import { readWarmStart, type WarmStart } from '../training/server/warm-start.js';
import { STRATEGIES } from '../training/strategies/built-ins.js';
import { checkExternalJob } from './settings.js';
import { INITIAL_WEIGHTS, MEASURE } from './tasks.js';

export function planExternal(job: Job, plugins: readonly Plugin[]): Plan {
  const registry = createRegistry([...STRATEGIES, ...plugins]);
  checkRoster(job);
  checkExternalJob(job);
  const merging = planMerging(job, registry);
  if (job.privacy && job.initial_weights === undefined) {
    const message =
      "privacy: a party's own starting weights would leave it without noise. Name a file under model.weights.";
    throw new EntenteError('job', message);
  }
  // The script has the rate. Callbacks see the factor that it is told.
  return { job, registry, partyPlugins: [], serverPlugins: registry.used(), lr: 1, ...merging };
}

/** Training in which each party's own script does the work. The rounds are those of any training. */
export function externalServer(context: RunContext, run: SingleRun): Promise<RunResult> {
  const unreported = watchedMeasures(run.plan);
  const pool: Pooling = async (...given) => {
    const pooled = await poolMeasures(...given);
    for (const [measure, place] of unreported) {
      if (!pooled || Object.hasOwn(pooled.measures, measure)) continue;
      unreported.delete(measure);
      const names = Object.keys(pooled.measures).map(quote);
      context.log.warn(
        `${place} goes by ${quote(measure)}, which not every script's validation gave as a finite number. All gave ${listOf(names)}.`,
      );
    }
    return pooled;
  };
  return trainingServer(context, run, { agreeOnModel: modelOfWeights, pool });
}

/** The validation's measures that steer the run, each with where the job names it. Only a reply shows that one is lacking. */
function watchedMeasures({ job, registry }: Plan): Map<string, string> {
  const watched = planCallbacks(job, 'server', registry).flatMap(({ place, watched }) =>
    [...watched].flatMap(([measure, { source }]) => (source === 'validation' ? [[measure, place] as const] : [])),
  );
  return new Map([...(job.best_by === 'train_loss' ? [] : [[job.best_by, 'best_by'] as const]), ...watched]);
}

async function modelOfWeights(context: TrainingContext, run: SingleRun): Promise<{ meta: ModelMeta; model: Model }> {
  const { plan, log } = context;
  const { origin } = run;
  requireStart(run);
  announceWaiting(context);
  let meta = origin.last?.meta;
  if (!meta) {
    const { weights } = (origin.warmStart ??= await suppliedWeights(context));
    meta = { ...metaOf(plan, NO_SCHEMA), tensors: run.inJob(() => externalTensors(plan.job, specsOf(weights))) };
  }
  const model = new Model(meta, plan.registry);
  log.info(
    `The model has ${counted(model.parameterCount, 'parameter')}, in ${counted(model.tensors.length, 'tensor')}.`,
  );
  return { meta, model };
}

/** Kept in the run folder, since a script that draws them at random would give a restarted server others. */
async function suppliedWeights({ roster, ask, folder, log }: TrainingContext): Promise<WarmStart> {
  const path = join(folder.path, `initial-${folder.runId}.safetensors`);
  if (existsSync(path)) return readWarmStart(path);
  const party = roster.parties[0]!;
  const question = {
    ...roster.chosen([party], []),
    mayNeedFewer: undefined,
    label: 'Getting the starting weights',
    // The server must hold several copies.
    expects: (specs: readonly TensorSpec[]) => (bytesIn(specs) <= totalmem() / 4 ? specs : []),
  };
  await ask(INITIAL_WEIGHTS, question, (answers) => {
    const { specs, upload } = answers.get(party)!;
    const weights = new Map(specs.map(({ name, shape }) => [name, upload.copy(name, shape)]));
    return writeSafetensors(path, weights);
  });
  log.info(`The run starts from the weights of ${party}'s script.`);
  return readWarmStart(path);
}

/** Each measure is the mean of the parties', by their rows. Only those that all parties report are kept. */
const poolMeasures: Pooling = async (context, question, masked) => {
  const pooled = masked ? await sumMasked(context, question) : await sumPlain(context, question);
  if (!pooled) return undefined;
  const evaluation = { measures: pooled.measures, diagnostics: {} };
  return { ...evaluation, own: ownMeasuresOf(pooled.contributors), at: () => evaluation };
};

type Pooled = { measures: Measures; contributors: Sum['contributors'] } | undefined;

async function sumMasked({ sum }: TrainingContext, question: Parameters<Pooling>[1]): Promise<Pooled> {
  const total = await sum(MEASURE, { ...question, segments: (names) => [totalsSegment(1 + names.length)] });
  if (!total) return undefined;
  const { contributors, measureNames } = total;
  const [rows = NaN, ...sums] = total.sums[0]!;
  checkRowsOfSum(rows, contributors.size);
  const means = measureNames.map((name, i) => [name, sums[i]! / rows] as const);
  return { measures: { ...Object.fromEntries(means), rows }, contributors };
}

function sumPlain({ ask }: TrainingContext, question: Parameters<Pooling>[1]): Promise<Pooled> {
  const check = (_: string, { output }: Answer<z.output<typeof MEASURE.output>>): string | undefined =>
    output ? measuresFault(output.measures) : 'it does not give its rows and measures';
  return ask(MEASURE, { ...question, check }, (contributors) => {
    const reports = Array.from(contributors.values(), ({ output }) => output!);
    const rows = reports.reduce((sum, report) => sum + report.rows, 0);
    const common = Object.entries(measuresOverRows(reports)).filter(([name]) =>
      reports.every(({ measures }) => Object.hasOwn(measures, name)),
    );
    return rows > 0 ? { measures: { ...Object.fromEntries(common), rows }, contributors } : undefined;
  });
}
