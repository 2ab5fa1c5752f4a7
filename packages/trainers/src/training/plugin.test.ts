import fedprox from '../../../../examples/plugins/fedprox.js';
import snakeAndFocal from '../../../../examples/plugins/snake-and-focal.js';
import { expect, test, vi } from 'vitest';
import { floatsOf, floatTensor, zeros } from '#core';
import { mapValues } from '../../../engine/src/graph/functions.js';
import { gradients } from '../../../engine/src/graph/gradients.js';
import { Graph } from '../../../engine/src/graph/graph.js';
import { Runtime } from '../../../engine/src/runtime/runtime.js';
import { normal, runtime } from '../../../engine/src/testing/compute.js';
import { exportOnnx } from '../export/onnx.js';
import { batchTensors } from '../model/batch.js';
import { Predictor } from '../model/predictor.js';
import { expectClose, labelsOf, runOnnx, trainerOf } from '../testing/models.js';
import { TrainingLoop } from './loop.js';
import { defineTrainer } from './plugin.js';
import { loopSettings } from './settings.js';

// The net y = wx on the one row x = 1, y = 3 has the gradient 2(w - 3), so every result can be worked out by hand.
const scalar = (w) => new Map([['0.weight', floatTensor([w], [1, 1])]]);
const weightOf = ({ weights }) => floatsOf(weights, '0.weight')[0];

function line(plugin, settings, job) {
  const given = {
    nn_define: [{ layer: 'Linear', out_features: 1, bias: false }],
    trainer: { name: plugin.name, local_epochs: 2, ...settings },
    ...job,
  };
  return trainerOf(
    given,
    { x: floatTensor([1], [1, 1]), y: floatTensor([3], [1, 1]) },
    { shape: [1] },
    { plugins: [plugin] },
  );
}

const trainer = (create, more) =>
  defineTrainer({ name: 'mine', version: '1', settings: loopSettings, create, ...more });

test("FedProx feeds each round's global weights, at each round's rate, to one compiled graph", async () => {
  const compile = vi.spyOn(Runtime.prototype, 'compileLoop');
  const { train } = await line(fedprox, { mu: 0.5 }, { lr_schedule: { name: 'step', step_size: 1, gamma: 2 } });
  const [first, second] = [await train({ weights: scalar(1) }), await train({ round: 2, weights: scalar(2) })];
  expectClose([weightOf(first), first.loss], [1.4 - 0.1 * (2 * -1.6 + 0.5 * 0.4), 1.6 ** 2]);
  expectClose([weightOf(second)], [2.4 - 0.2 * (2 * -0.6 + 0.5 * 0.4)]);
  expect(first.measures).toEqual({ steps: 2 });
  expect(compile).toHaveBeenCalledOnce();
  compile.mockRestore();
});

const scaffold = trainer(
  (setup) => {
    const loop = new TrainingLoop(setup, {
      gradients: (all, { feeds }) =>
        mapValues(all, (gradient, name) => gradient.add(feeds.shared.get(name).sub(feeds.own.get(name)))),
    });
    const eachParameter = (make) => new Map(setup.model.trainable.map((spec) => [spec.name, make(spec)]));
    const orZeros = (tensors) => eachParameter(({ name, shape }) => tensors.get(name) ?? zeros('float32', shape));
    return {
      async train(round) {
        const [shared, own] = [orZeros(round.received.tensors), orZeros(round.state.tensors)];
        const result = await loop.train(round, { feeds: { shared, own } });
        const controls = eachParameter(({ name, shape }) => {
          const [c, ci, before, after] = [shared, own, round.weights, result.weights].map((tensors) =>
            floatsOf(tensors, name),
          );
          return floatTensor(
            ci.map((value, i) => value - c[i] + (before[i] - after[i]) / (result.steps * round.lr)),
            shape,
          );
        });
        return { ...result, state: { tensors: controls, values: {} }, extras: controls };
      },
    };
  },
  { needs: ['plain-sgd'], extras: (model) => model.trainable.map((spec) => ({ ...spec, mode: 'sum' })) },
);

test('SCAFFOLD corrects its gradients, keeps its control and sends it', async () => {
  const { train } = await line(scaffold);
  const first = await train({ weights: scalar(1) });
  expectClose([weightOf(first), ...floatsOf(first.extras, '0.weight')], [1.72, -3.6]);
  const second = await train({
    round: 2,
    weights: scalar(2),
    state: first.state,
    received: { tensors: scalar(-2.6), values: {} },
  });
  expectClose([weightOf(second), ...floatsOf(second.extras, '0.weight')], [2.18, -1.9]);
});

test("a loss hook can run the net on other weights and read a layer's output, and train_loss leaves its term out", async () => {
  const distil = trainer((setup) => {
    const loop = new TrainingLoop(setup, {
      loss(loss, { batch, pass, feeds }) {
        const teacher = setup.model.forward(batch.x, { weights: feeds.teacher });
        return loss.add(pass.layers.get('0').sub(teacher.layers.get('0')).square().sum());
      },
    });
    return { train: (round) => loop.train(round, { feeds: { teacher: scalar(7) } }) };
  });
  const result = await (await line(distil, { local_epochs: 1 })).train({ weights: scalar(1) });
  expectClose([weightOf(result), result.loss], [1 + 0.1 * (4 + 12), 4]);
});

test('a trainer can choose its own steps and change the weights after each', async () => {
  const own = trainer((setup) => {
    const loop = new TrainingLoop(setup, { weights: (next) => mapValues(next, (weight) => weight.mul(0.5)) });
    return { train: (round) => loop.train(round, { epochs: [[{ positions: new Uint32Array(6), size: 2 }]] }) };
  });
  const step = (w) => (w - 0.2 * (w - 3)) / 2;
  expectClose([weightOf(await (await line(own)).train({ weights: scalar(1) }))], [step(step(step(1)))]);
});

/** Two stages, whose forward pass, backward passes and optimizer step are four programs. */
const staged = trainer(async ({ model, optimizer, data, runtime }) => {
  const graph = new Graph();
  const batch = model.batch(graph, data.rows);
  const weights = graph.inputs(model.tensors);
  const of = (layer) => graph.inputs(model.trainable.filter(({ name }) => name.startsWith(layer)));
  const early = model.forward(batch.x, { weights, seeds: batch.seeds, span: [0, 2] }).output;
  const cut = graph.input('cut', early.shape);
  const loss = model.loss(model.forward(cut, { weights, seeds: batch.seeds, span: [2, 4] }).output, batch).value;
  const named = (values) => Array.from(values, ([name, value]) => [`gradient/${name}`, value]);
  const update = optimizer.step(weights, graph.inputs(model.trainable, 'gradient/'));
  const programs = [
    [['cut', early]],
    [['loss', loss], ...named(gradients(loss, new Map([...of('3'), ['cut', cut]])))],
    named(gradients(early, of('0'), graph.input('gradient/cut', early.shape))),
    [...update.weights, ...update.state],
  ].map((outputs) => runtime.compile(new Map(outputs)));
  return {
    async train(round) {
      const state = optimizer.startState(model.trainable, round.optimizerState);
      const rows = batchTensors(
        await data.read(Uint32Array.from({ length: data.rows }, (_, i) => i)),
        round.random.derive('seeds', 0),
      );
      let all = new Map([...round.weights, ...state, ...optimizer.inputs(state, { lr: round.lr }), ...rows]);
      for (const program of await Promise.all(programs)) all = new Map([...all, ...(await program.run(all))]);
      const weights = new Map(model.tensors.map(({ name }) => [name, all.get(name)]));
      return { weights, loss: floatsOf(all, 'loss')[0], optimizerState: optimizer.nextState(state, all) };
    },
  };
});

const rows = { x: normal([9, 4], 'x'), y: labelsOf([0, 1, 2, 0, 1, 2, 0, 1, 2]) };
const dense = (width) => ({ layer: 'Linear', out_features: width });

test('passes that are compiled apart give what the fused loop gives', async () => {
  const job = {
    nn_define: [dense(5), { layer: 'Tanh' }, { layer: 'Dropout' }, dense(3)],
    optimizer: { optimizer: 'Adam', lr: 0.1 },
  };
  const [fused, apart] = await Promise.all(
    ['fedavg', 'mine'].map(async (name) => {
      const { train } = await trainerOf({ ...job, trainer: { name, shuffle: false } }, rows, [0, 1, 2], {
        plugins: [staged],
      });
      const { weights, optimizerState } = await train();
      return train({ round: 2, weights, optimizerState });
    }),
  );
  expectClose([apart.loss], [fused.loss]);
  for (const [name, { data }] of fused.weights) expectClose(floatsOf(apart.weights, name), data);
});

test('the example layer and loss train, and export with no further work', async () => {
  const job = {
    nn_define: [dense(8), { layer: 'Snake' }, dense(3)],
    loss: { loss_fn: 'FocalLoss' },
    trainer: { local_epochs: 300 },
  };
  const { model, train } = await trainerOf(job, rows, [0, 1, 2], { plugins: snakeAndFocal });
  const { weights } = await train();
  expect(floatsOf(weights, '1.frequency')).not.toContain(1);
  const { scores, loss } = await new Predictor(model, runtime).run(weights, rows);
  const right = Array.from(rows.y.data, (label, row) => scores.data[row * 3 + label]);
  expect(Math.min(...right)).toBeGreaterThan(0.5);
  expectClose([loss.sum, loss.weight], [right.reduce((sum, p) => sum - (1 - p) ** 2 * Math.log(p), 0), 9]);
  expectClose((await runOnnx(exportOnnx(model, weights), rows.x)).scores.data, scores.data);
});

test.each([
  [() => undefined, 'lacks weights'],
  [() => ({ weights: new Map(), loss: 1 }), 'its weights lack "0.weight" as float32 [1, 1]'],
  [({ weights }) => ({ weights, loss: 1, extras: scalar(1) }), 'its extras hold "0.weight", which is not declared'],
  [({ weights }) => ({ weights, loss: 1, state: { count: 1 } }), 'its state is not'],
  [({ weights }) => ({ weights, loss: 1, measures: { mood: 'good' } }), 'its measure "mood"'],
])('a wrong result is refused, naming the trainer: %#', async (result, message) => {
  const { train } = await line(trainer(() => ({ train: result })));
  await expect(train()).rejects.toMatchObject({
    code: 'plugin',
    message: expect.stringMatching(/^The trainer "mine": /),
  });
  await expect(train()).rejects.toThrow(message);
});
