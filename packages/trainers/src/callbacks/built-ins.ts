import { z } from 'zod';
import { BUILT_IN, counted, EntenteError, formatMeasure, isFiniteTensor, listOf, quote } from '#core';
import { count, nonNegative } from '#engine';
import type { Callback, Decision, EpochEnd, Moment } from './callback.js';
import { defineCallback, type CallbackPlugin } from './plugin.js';

const watched = {
  measure: z
    .string()
    .default('loss')
    .describe('train_loss, or a measure of the validation. Rounds or epochs without it are passed over.'),
  mode: z
    .enum(['min', 'max'])
    .optional()
    .describe("Overrides the measure's own direction, and lets the server watch a trainer's or a strategy's measure."),
};

/** Judges each round or epoch that has the measure, and passes over the others. */
function judging(measure: string, judge: (value: number, end: EpochEnd, unit: string) => Decision): Callback {
  const hook = (unit: string) => (end: EpochEnd) =>
    Object.hasOwn(end.measures, measure) ? judge(end.measures[measure]!, end, unit) : undefined;
  return { afterRound: hook('round'), afterEpoch: hook('epoch') };
}

const earlyStopping = defineCallback({
  name: 'early_stopping',
  version: BUILT_IN,
  settings: z
    .strictObject({
      ...watched,
      patience: count
        .default(5)
        .describe('How many times running the measure may fail to improve. The last of them stops.'),
      min_delta: nonNegative.default(0).describe('By how much it must beat its best.'),
    })
    .describe('Stops once a measure no longer improves.'),
  watches: (settings) => [settings],
  create({ settings: { measure, patience, min_delta: least }, direction }) {
    const sign = direction(measure) === 'lower' ? -1 : 1;
    return judging(measure, (value, end, unit) => {
      const { best, at = 0, waited = 0 } = (end.state ?? {}) as { best?: number; at?: number; waited?: number };
      if (Number.isFinite(value) && (best === undefined || sign * (value - best) > least))
        return { state: { best: value, at: end.count } };
      const by = least > 0 ? ` by more than ${least}` : '';
      const since = best === undefined ? '' : ` on ${formatMeasure(best)} (${unit} ${at})`;
      const stop = `${measure} has not improved${by}${since} in ${counted(waited + 1, `measured ${unit}`)}`;
      return { state: { best, at, waited: waited + 1 }, stop: waited + 1 >= patience ? stop : undefined };
    });
  },
});

/** PyTorch's ReduceLROnPlateau. */
export const reduceLrOnPlateau = defineCallback({
  name: 'reduce_lr_on_plateau',
  version: BUILT_IN,
  settings: z
    .strictObject({
      ...watched,
      factor: z.number().positive().lt(1).default(0.1).describe('What the rate is multiplied by.'),
      patience: z
        .int()
        .min(0)
        .default(10)
        .describe('How many rounds or epochs without improvement are allowed before a cut.'),
      threshold: nonNegative.default(1e-4).describe('By how much the measure must beat its best.'),
      threshold_mode: z
        .enum(['rel', 'abs'])
        .default('rel')
        .describe('Whether threshold is a share of the best, or a difference.'),
      cooldown: z.int().min(0).default(0).describe('Rounds or epochs that are not counted after a cut.'),
      min_lr: nonNegative.default(0).describe("The lowest rate. At the server it is that of the job's optimizer."),
      eps: nonNegative.default(1e-8).describe('A smaller cut of the rate is left out.'),
    })
    .describe("PyTorch's ReduceLROnPlateau."),
  watches: (settings) => [settings],
  create({ settings, direction }) {
    const sign = direction(settings.measure) === 'lower' ? -1 : 1;
    const bar = (best: number): number =>
      settings.threshold_mode === 'rel' ? best * (1 + sign * settings.threshold) : best + sign * settings.threshold;
    return judging(settings.measure, (value, { state, lr, lrFactor }) => {
      const old = (state ?? { bad: 0, cooling: 0 }) as { best?: number; bad: number; cooling: number };
      const improved = Number.isFinite(value) && (old.best === undefined || sign * value > sign * bar(old.best));
      const best = improved ? value : old.best;
      const bad = improved || old.cooling > 0 ? 0 : old.bad + 1;
      if (bad <= settings.patience) return { state: { best, bad, cooling: Math.max(0, old.cooling - 1) } };
      const share = Math.max(settings.factor, settings.min_lr / lr);
      const changes = lr - lr * share > settings.eps;
      return { state: { best, bad: 0, cooling: settings.cooldown }, lrFactor: changes ? lrFactor * share : lrFactor };
    });
  },
});

/** FATE's `early_stop`. */
const convergence = defineCallback({
  name: 'convergence',
  version: BUILT_IN,
  settings: z
    .strictObject({
      rule: z
        .enum(['diff', 'abs'])
        .describe('diff stops when train_loss moves by less than tol, and abs when it is at most tol.'),
      tol: nonNegative.default(1e-4).describe('The bound for rule.'),
    })
    .describe("FATE's early stop."),
  watches: () => [{ measure: 'train_loss' }],
  create: ({ settings: { rule, tol } }) =>
    judging('train_loss', (loss, { state }) => {
      if (rule === 'abs') return loss <= tol ? { stop: `train_loss is at most ${tol}` } : {};
      const settled = typeof state === 'number' && Math.abs(loss - state) < tol;
      const stop = settled ? `train_loss has moved by less than ${tol}` : undefined;
      return { state: Number.isFinite(loss) ? loss : null, stop };
    }),
});

const REMEDIES = 'lower optimizer.lr, set trainer.clip_grad_norm, or scale the data';

/** Other measures, such as AUC with one class, can be NaN for a sound model. */
function oddLoss({ measures }: EpochEnd): string | undefined {
  const name = ['train_loss', 'loss'].find((loss) => !Number.isFinite(measures[loss] ?? 0));
  return name && `${name === 'loss' ? 'validation' : 'training'} loss is ${measures[name]}`;
}

const stopOnNan = defineCallback({
  name: 'stop_on_nan',
  version: BUILT_IN,
  settings: z
    .strictObject({})
    .describe(
      'At the server, fails the run as soon as a party diverges or the validation loss is not finite; that round does not count. In the trainer, the party sits the round out after the first such epoch.',
    ),
  create: () => ({
    afterRound(end) {
      const loss = oddLoss(end);
      const fault = end.diverged.length > 0 ? `training diverged at ${listOf(end.diverged)}` : loss && `the ${loss}`;
      if (!fault) return undefined;
      const onward =
        end.round > 1 ? ` The model of round ${end.round - 1} is kept, and can be a new run's initial_weights.` : '';
      throw new EntenteError(
        'diverged',
        `Round ${end.round} does not count: ${fault}. To avoid that, ${REMEDIES}, in a run with a new --out.${onward}`,
      );
    },
    async afterEpoch(end) {
      const loss = oddLoss(end);
      const [tensor] = [...(await end.weights())].find(([, values]) => !isFiniteTensor(values)) ?? [];
      const fault = loss ?? (tensor && `tensor ${quote(tensor)} holds NaN or an infinity`);
      if (!fault) return undefined;
      throw new EntenteError('diverged', `its ${fault} after epoch ${end.count} (training diverged: ${REMEDIES})`);
    },
  }),
});

function timed(name: 'freeze' | 'unfreeze'): CallbackPlugin {
  return defineCallback({
    name,
    version: BUILT_IN,
    settings: z
      .strictObject({ after: z.int().min(0).describe('How many rounds or epochs come first. 0 is from the start.') })
      .describe(`${name === 'freeze' ? 'Freezes' : 'Unfreezes'} its layers at a fixed time.`),
    freezes: true,
    create({ settings, layers }) {
      const hook = (moment: Moment): Decision => (moment.count === settings.after + 1 ? { [name]: layers } : {});
      return { beforeRound: hook, beforeEpoch: hook };
    },
  });
}

export const CALLBACK_PLUGINS: readonly CallbackPlugin[] = [
  earlyStopping,
  reduceLrOnPlateau,
  convergence,
  stopOnNan,
  timed('freeze'),
  timed('unfreeze'),
];
