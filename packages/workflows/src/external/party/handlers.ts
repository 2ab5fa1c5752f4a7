import { z } from 'zod';
import { builtInTask, checkSize, smallestCellOf, TaskDeclined, type LocalResult } from '#client';
import {
  EntenteError,
  formatMeasures,
  isFiniteTensor,
  listOf,
  quote,
  specsOf,
  type Measures,
  type Tensors,
} from '#core';
import { totalsSegment } from '#protocol';
import { keepModel } from '../../training/party/deliver.js';
import { spanDetails } from '../../training/party/handlers.js';
import { digestOfTask, train } from '../../training/party/train.js';
import { DELIVER, PREPARE, TRAIN, VALIDATE_LOCALLY, type ValidateInput } from '../../training/tasks.js';
import { Script } from '../script/script.js';
import { INITIAL_WEIGHTS, MEASURE } from '../tasks.js';
import { ExternalRun } from './external-run.js';
import { scriptSeed } from './script-trainer.js';

const prepare = builtInTask(PREPARE, {
  form: 'answer',
  async perform({ script }: ExternalRun, { signal }) {
    await script.start(signal);
    const output: z.output<typeof PREPARE.output> = {
      summedExtras: [],
      individualExtras: [],
      needs: [],
      strategy: '',
      predicts: true,
    };
    return { output };
  },
});

const initialWeights = builtInTask(INITIAL_WEIGHTS, {
  form: 'answer',
  async perform({ script, party, accepted }: ExternalRun, { signal }) {
    const weights = await initialWeightsOf(script, scriptSeed(accepted.job, party.name, 0), signal);
    checkSize(party.policy, specsOf(weights));
    return { tensors: weights };
  },
});

export async function initialWeightsOf(script: Script, seed: number, signal: AbortSignal): Promise<Tensors> {
  const { weights } = await script.perform({ kind: 'initial', round: 0, seed }, signal);
  const [broken] = [...weights].find(([, tensor]) => !isFiniteTensor(tensor)) ?? [];
  if (weights.size > 0 && broken === undefined) return weights;
  const fault =
    broken === undefined
      ? 'has no starting weights to give. Pass them as entente.connect(initial_weights=...), or'
      : `gives NaN or an infinity in its starting tensor ${quote(broken)}. Mend it, or`;
  throw new EntenteError('job', `The script ${fault} name a safetensors file under model.weights.`);
}

const trainRound = builtInTask(TRAIN, {
  form: 'sum',
  spanDetails,
  async perform(run: ExternalRun, task) {
    const context = run.open(task);
    const result = await train(task.input, context);
    // Under privacy its own measures are its epsilon alone.
    const isFew = !run.accepted.budget && context.net.trainer.rows < smallestCellOf(run.party.policy);
    return isFew ? { ...result, own: {} } : result;
  },
});

const measure = builtInTask(MEASURE, {
  form: 'sum',
  amongSenders: true,
  spanDetails,
  async perform(run: ExternalRun, task): Promise<LocalResult> {
    const context = run.open(task);
    const { round } = task.input;
    const { rows, measures } = await validateWithScript(task.input, context);
    if (rows === 0) throw new TaskDeclined('data', 'it has no validation data');
    if (rows < smallestCellOf(run.party.policy))
      throw new TaskDeclined('policy', 'its rows are fewer than its smallest cell');
    return {
      own: { ...measures, rows },
      plain: () => ({ output: { rows, measures } }),
      masked: () => ({
        sum: `the measures of round ${round}`,
        given: digestOfTask(context, { round, model: context.digest() }),
        measureNames: Object.keys(measures).sort(),
        terms: (names) => [
          {
            ...totalsSegment(1 + names.length),
            factor: rows,
            values: Float64Array.of(1, ...names.map((name) => measures[name]!)),
          },
        ],
      }),
    };
  },
});

const measureLocally = builtInTask(VALIDATE_LOCALLY, {
  form: 'answer',
  spanDetails,
  perform: (run: ExternalRun, task) => validateWithScript(task.input, run.open(task)).then(() => ({})),
});

/** A measure that is not finite, such as the AUC of one class, is left out, and so is missing from the round's. */
async function validateWithScript(
  { round, stateRound }: ValidateInput,
  { party, accepted, net, states, weights, signal }: ReturnType<ExternalRun['open']>,
): Promise<{ rows: number; measures: Measures }> {
  const { extra: state, personal } = await states.after(stateRound, net.model);
  const reply = await net.trainer.perform('validate', {
    round,
    weights: new Map([...weights, ...personal]),
    state,
    signal,
  });
  const given = Object.entries({ ...(reply.loss !== undefined && { loss: reply.loss }), ...reply.measures });
  const measures = Object.fromEntries(given.filter(([, value]) => Number.isFinite(value)));
  const lost = given.flatMap(([name]) => (Object.hasOwn(measures, name) ? [] : quote(name)));
  if (reply.rows === 0) return { rows: 0, measures };
  if (lost.length > 0)
    party.log.warn(`Round ${round}: the script's ${listOf(lost)} is NaN or infinite, and is left out.`);
  (await party.tracking.feedOf(party.name, accepted))?.validated(round, measures);
  party.log.info(`Round ${round}: own validation ${formatMeasures(measures)}`, {
    event: 'validation',
    round,
    measures,
  });
  return { rows: reply.rows, measures };
}

const deliver = builtInTask(DELIVER, {
  form: 'answer',
  isHandover: true,
  spanDetails,
  perform: (run: ExternalRun, task) => keepModel(run, task, run.modelOf(task).meta),
});

export const SCRIPT_TASKS = [prepare, initialWeights, trainRound, measure, measureLocally, deliver];
