import { floatTensor, NO_EXTRA_DATA, parseJob, Random, sizeOf } from '#core';
import { createRegistry, Model } from '#trainers';
import { planJob } from '../../server/plan.js';
import { RoundUpdates } from '../../server/updates/round-updates.js';
import { UpdateLayout } from '../../server/updates/update-layout.js';
import { openStrategy } from '../open.js';

const LOSS = { loss_fn: 'MSELoss' };

/** Every kind of tensor: frozen, parameter, statistic, counter and personal. */
export const MIXED_NET = [
  { layer: 'Linear', out_features: 2, frozen: true },
  { layer: 'Linear', out_features: 3 },
  { layer: 'BatchNorm1d' },
  { layer: 'Linear', out_features: 1, personal: true },
];

/** One tensor, `0.weight`, with a value for each input. */
export const BARE_NET = [{ layer: 'Linear', out_features: 1, bias: false }];

export function plan(strategy, { parties = 7, plugins = [], ...changes } = {}) {
  const job = {
    rounds: 1,
    nn_define: BARE_NET,
    loss: LOSS,
    optimizer: { optimizer: 'SGD' },
    secure_aggregation: false,
  };
  const roster = Array.from({ length: parties }, (_, i) => `p${i}`);
  return planJob(parseJob({ ...job, dataset: { label: 'y' }, parties: roster, strategy, ...changes }), plugins);
}

/** A strategy on a net of so many inputs. `merge` gives it a round in which each party sent `{ weights, rows }`. */
export function bench(strategy, { net = BARE_NET, inputs = 1, onRead = () => {}, ...changes } = {}) {
  const planned = plan(strategy, changes);
  const schema = {
    columns: [],
    standardised: false,
    rowShape: [inputs],
    task: 'regression',
    classes: [],
    labelShape: [1],
  };
  const model = new Model({ nnDefine: net, loss: LOSS, schema }, createRegistry());
  const layout = new UpdateLayout(model, { summed: [], individual: [] }, 'none');
  const opened = openStrategy(planned, model, []);

  const single = ({ weights, rows = 1 }, i) => ({
    ...{ party: `p${i}`, rows, share: planned.weighted ? rows : 1, loss: 0, measures: {} },
    read(name, from = 0, to) {
      const { dtype, data } = weights.get(name);
      const part = data.subarray(from, to);
      onRead(part.length);
      return { dtype, shape: [part.length], data: part };
    },
  });
  const merge = async ({ weights, state = NO_EXTRA_DATA }, sent) => {
    const updates = new RoundUpdates(sent.map(single), layout, planned.strategy.needs?.includes('single-updates'));
    const result = await opened.aggregate({ round: 1, weights, state, random: new Random(1), updates });
    const merged = new Map([...weights, ...(result.weights ?? [])]);
    for (const { name } of model.shared) if (!result.weights?.has(name)) merged.set(name, await updates.mean(name));
    return { weights: merged, state: result.state ?? state };
  };
  return { model, merge };
}

/** The weights of `BARE_NET`. */
export const bare = (values) => new Map([['0.weight', floatTensor(values, [1, values.length])]]);

export function randomWeights(model, ...labels) {
  const random = new Random(...labels);
  const tensorOf = ({ dtype, shape }) =>
    dtype === 'int64'
      ? { dtype, shape, data: BigInt64Array.of(BigInt(random.below(100))) }
      : floatTensor(
          new Float32Array(sizeOf(shape)).map(() => random.uniform(0.1, 2)),
          shape,
        );
  return new Map(model.tensors.map((spec) => [spec.name, tensorOf(spec)]));
}
