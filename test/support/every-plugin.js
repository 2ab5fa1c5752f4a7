// Plugins of the kinds that examples/ has none of. Each hands Entente objects that the copy which it imports has made.
import { EntenteError, floatsOf, floatTensor, VERSION } from 'entente/core';
import { defineStrategy } from 'entente/server';
import {
  batchTensors,
  concat,
  defineLayer,
  defineMetric,
  defineOptimizer,
  defineSchedule,
  defineTrainer,
  gradients,
  Graph,
  openPipeline,
  pipelineSettings,
  stack,
  where,
  withGradient,
  z,
} from 'entente/trainers';

const common = { version: '1', settings: z.strictObject({}) };

export const layer = defineLayer({
  ...common,
  name: 'Halves',
  forward(x) {
    if (x.shape[1] % 2) throw new EntenteError('job', `Entente ${VERSION} cannot halve ${x.shape[1]} features.`);
    const [a, b] = [x.slice(1, 0, x.shape[1] / 2), x.slice(1, x.shape[1] / 2, x.shape[1])];
    return concat([where(a.greater(b), a, b), stack([a, b], 2).mean(2)], 1);
  },
});

export const rounding = defineLayer({
  ...common,
  name: 'Rounding',
  forward: (x) => withGradient(x.mul(64).floor().div(64), [[x, (upstream) => upstream]]),
});

export const optimizer = defineOptimizer({
  ...common,
  name: 'Heavy',
  settings: z.strictObject({ lr: z.number() }),
  rule:
    ({ lr }) =>
    ({ weight, gradient, state }) =>
      weight.sub(state('speed', (old) => old.mul(0.5).add(gradient)).mul(lr)),
});

export const schedule = defineSchedule({ ...common, name: 'inverse', rate: ({ lr, round }) => lr / round });

export const strategy = defineStrategy({
  ...common,
  name: 'half_way',
  create: ({ model }) => ({
    async aggregate({ weights, updates }) {
      const moved = new Map();
      for (const { name, shape } of model.shared) {
        const { data: mean } = await updates.mean(name);
        moved.set(
          name,
          floatTensor(
            floatsOf(weights, name).map((value, i) => (value + mean[i]) / 2),
            shape,
          ),
        );
      }
      return { weights: moved };
    },
  }),
});

export const metric = defineMetric({
  name: 'counted',
  version: '1',
  tasks: ['multi'],
  totalsOnly: true,
  size: () => 1,
  add: (tally, { labels }) => void (tally[0] += labels.data.length),
  values: ([counted]) => ({ counted }),
});

export const staged = defineTrainer({ ...common, name: 'staged', settings: pipelineSettings, create: openPipeline });

export const oneStep = defineTrainer({
  ...common,
  name: 'one_step',
  async create({ model, optimizer, data, runtime }) {
    const graph = new Graph();
    const rows = await data.read(Uint32Array.of(0, 1, 2, 3));
    const batch = model.batch(graph, 4, rows);
    const { output } = model.forward(batch.x, { weights: graph.inputs(model.tensors), seeds: batch.seeds });
    const loss = model.loss(output, batch).value;
    const update = optimizer.step(graph.inputs(model.tensors), gradients(loss, graph.inputs(model.trainable)));
    const program = await runtime.compile(new Map([['loss', loss], ...update.weights]));
    return {
      async train(round) {
        const state = optimizer.startState(model.trainable, undefined);
        const inputs = [round.weights, state, optimizer.inputs(state, round), batchTensors(rows, round.random)];
        const results = await program.run(new Map(inputs.flatMap((tensors) => [...tensors])));
        const weights = new Map(model.tensors.map(({ name }) => [name, results.get(name)]));
        return { weights, loss: floatsOf(results, 'loss')[0] };
      },
    };
  },
});
