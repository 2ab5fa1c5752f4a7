// Clustered training, IFCA (Ghosh et al. 2020), for parties that no one model can serve. The server keeps one model
// for each cluster. Each party trains the one that fits its rows best, and each model becomes the mean of its trainers.
import { floatTensor, Random, sizeOf } from 'entente/core';
import { defineStrategy } from 'entente/server';
import { defineTrainer, loopSettings, Predictor, TrainingLoop, z } from 'entente/trainers';

const ROWS_AT_ONCE = 1024;

// State and instructions are flat maps, so a tensor of cluster 1 is named "1/0.weight".
const pack = (models) => ({
  tensors: new Map(models.flatMap((weights, k) => [...weights].map(([name, tensor]) => [`${k}/${name}`, tensor]))),
  values: { clusters: models.length },
});
const unpack = ({ tensors, values }, model) =>
  Array.from(
    { length: values.clusters },
    (_, k) => new Map(model.tensors.map(({ name }) => [name, tensors.get(`${k}/${name}`)])),
  );

async function totalLoss(predictor, weights, data) {
  let total = 0;
  for (let from = 0; from < data.rows; from += ROWS_AT_ONCE) {
    const positions = new Uint32Array(Math.min(ROWS_AT_ONCE, data.rows - from)).map((_, i) => from + i);
    total += (await predictor.run(weights, await data.read(positions))).loss.sum;
  }
  return total;
}

export const trainer = defineTrainer({
  name: 'ifca',
  version: '1.0.0',
  // A party can change cluster, and its optimizer's state would then belong to another model.
  settings: loopSettings.extend({ optimizer_state: z.literal('reset').default('reset') }),
  strategy: 'ifca',
  extras: () => [{ name: 'cluster', dtype: 'int32', shape: [1], mode: 'individual' }],

  create(setup) {
    const { model, runtime, data } = setup;
    const [loop, predictor] = [new TrainingLoop(setup), new Predictor(model, runtime)];
    return {
      async train(round) {
        const own = model.tensors.filter(({ personal }) => personal).map(({ name }) => [name, round.weights.get(name)]);
        const models = unpack(round.received, model).map((weights) => new Map([...weights, ...own]));
        const losses = [];
        for (const weights of models) losses.push(await totalLoss(predictor, weights, data));
        const cluster = losses.indexOf(Math.min(...losses));
        const result = await loop.train({ ...round, weights: models[cluster] });
        const extras = new Map([['cluster', { dtype: 'int32', shape: [1], data: Int32Array.of(cluster) }]]);
        return { ...result, extras, state: { tensors: result.weights, values: { cluster } }, summary: { cluster } };
      },
    };
  },

  // A party's saved model predicts with its own cluster's weights, as it last trained them.
  async predict({ model, runtime, weights, extra, rows }) {
    if (!predictors.has(model)) predictors.set(model, new Predictor(model, runtime));
    return (await predictors.get(model).run('cluster' in extra.values ? extra.tensors : weights, rows)).scores;
  },
});

const predictors = new WeakMap();

export const strategy = defineStrategy({
  name: 'ifca',
  version: '1.0.0',
  settings: z.strictObject({ clusters: z.int().min(2).default(2), weighted: z.boolean().default(true) }),
  needs: ['single-updates'],

  create({ model, job, settings }) {
    // At first, cluster 0 is the job's model, and the others are new draws of its shared layers.
    const drawn = (weights, k) => {
      const fresh = model.initialWeights(new Random(job.seed, 'cluster', k));
      return new Map([...weights, ...model.shared.map(({ name }) => [name, fresh.get(name)])]);
    };
    const modelsOf = ({ state, weights }) =>
      state.values.clusters
        ? unpack(state, model)
        : Array.from({ length: settings.clusters }, (_, k) => (k === 0 ? weights : drawn(weights, k)));
    return {
      instruct: (round) => ({ extra: pack(modelsOf(round)) }),
      aggregate(round) {
        const singles = round.updates.singles();
        const groups = Array.from({ length: settings.clusters }, (_, k) =>
          singles.filter((single) => single.read('cluster').data[0] === k),
        );
        const models = modelsOf(round).map((old, k) =>
          groups[k].length === 0
            ? old
            : new Map([...old, ...model.shared.map((spec) => [spec.name, meanOf(groups[k], spec)])]),
        );
        const sizes = groups.map((group) => group.length);
        return {
          // The run's own model is that of the largest cluster. All of them are in the checkpoint's extra data.
          weights: models[sizes.indexOf(Math.max(...sizes))],
          state: pack(models),
          measures: Object.fromEntries(sizes.map((size, k) => [`cluster_${k}`, size])),
        };
      },
    };
  },
});

function meanOf(group, { name, dtype, shape }) {
  const shares = group.reduce((sum, { share }) => sum + share, 0);
  const mean = new Float64Array(sizeOf(shape));
  for (const single of group) {
    single.read(name).data.forEach((value, i) => (mean[i] += (Number(value) * single.share) / shares));
  }
  if (dtype === 'float32') return floatTensor(mean, shape);
  return { dtype, shape, data: BigInt64Array.from(mean, (count) => BigInt(Math.round(count))) };
}
