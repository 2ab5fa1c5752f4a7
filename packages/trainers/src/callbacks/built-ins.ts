import { z } from 'zod';
import { BUILT_IN, counted, EntenteError, formatMeasure, isFiniteTensor, listOf, quote } from '#core';
import { count, nonNegative } from '#engine';
import type { Callback, Decision, EpochEnd, Moment } from '../training/callback.js';
import { defineCallback, type CallbackPlugin } from './plugin.js';

const watched = { measure: z.string().default('loss'), mode: z.enum(['min', 'max']).optional() };

/** Judges each round or epoch that has the measure, and passes over the others. */
function judging(measure: string, judge: (value: number, end: EpochEnd, unit: string) => Decision): Callback {
  const hook = (unit: string) => (end: EpochEnd) =>
    Object.hasOwn(end.measures, measure) ? judge(end.measures[measure]!, end, unit) : undefined;
  return { afterRound: hook('round'), afterEpoch: hook('epoch') };
}

const earlyStopping = defineCallback({
  name: 'early_stopping',
  version: BUILT_IN,
  settings: z.strictObject({ ...watched, patience: count.default(5), min_delta: nonNegative.default(0) }),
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
  settings: z.strictObject({
    ...watched,
    factor: z.number().positive().lt(1).default(0.1),
    patience: z.int().min(0).default(10),
    threshold: nonNegative.default(1e-4),
    threshold_mode: z.enum(['rel', 'abs']).default('rel'),
    cooldown: z.int().min(0).default(0),
    min_lr: nonNegative.default(0),
    eps: nonNegative.default(1e-8),
  }),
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
  settings: z.strictObject({ rule: z.enum(['diff', 'abs']), tol: nonNegative.default(1e-4) }),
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
  settings: z.strictObject({}),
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
    settings: z.strictObject({ after: z.int().min(0) }),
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
