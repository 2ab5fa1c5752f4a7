import { writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SILENT } from '../../log.js';
import { resultOrClearError } from '../../testing/damage.js';
import { fateConf } from '../../testing/fate-conf.js';
import { fileWith, recordingLogger } from '../../testing/samples.js';
import { jobForParty } from '../job.js';
import { readJob, readJobFile } from '../read.js';

const readText = (text, log = SILENT) => readJob(fileWith(text, 'conf.json'), log);
const read = (changes, log) => readText(JSON.stringify(fateConf(changes), null, 1), log);
const forHost = (selector, net_0) => ({ role: { host: { [selector]: { net_0 } } } });
const table = (param) => ({ nn: { dataset: { dataset_name: 'table', param } } });

test("a plain conf becomes a job with FATE's defaults, without a word", async () => {
  const log = recordingLogger();
  const { conversion } = await readJobFile(fileWith(JSON.stringify(fateConf())), log);
  expect(conversion.job).toEqual({
    parties: ['guest', 'host-0', 'host-1'],
    rounds: 6,
    seed: 100,
    nn_define: { '0-0': { layer: 'Linear', bias: true, in_features: 2, out_features: 3 } },
    loss: { loss_fn: 'CrossEntropyLoss', reduction: 'mean' },
    optimizer: { optimizer: 'Adam', lr: 0.05 },
    trainer: { name: 'fedavg', local_epochs: 1, batch_size: 512, shuffle: true, optimizer_state: 'keep' },
    dataset: { name: 'table', scale: 'none', classes: ['0', '1', '2'] },
    strategy: { name: 'fedavg', weighted: true },
    secure_aggregation: false,
  });
  expect(log.lines).toEqual([]);
});

test.each([
  [6, 3, { rounds: 2, local_epochs: 3, total_epochs: undefined }],
  [7, 3, { rounds: 3, local_epochs: 3, total_epochs: 7 }],
  [2, 5, { rounds: 1, local_epochs: 2, total_epochs: undefined }],
])('%i epochs, aggregated every %i, lose no epoch', async (epochs, aggregate_every_n_epoch, expected) => {
  const { rounds, trainer } = await read({ param: { epochs, aggregate_every_n_epoch } });
  expect({ rounds, local_epochs: trainer.local_epochs, total_epochs: trainer.total_epochs }).toEqual(expected);
});

test("the trainer's other parameters carry over", async () => {
  const param = {
    batch_size: -1,
    shuffle: false,
    weighted_aggregation: false,
    early_stop: 'abs',
    tol: 0,
    task_type: 'Multi',
  };
  expect(await read({ param, nn: { torch_seed: 0, optimizer: { optimizer: 'SGD' } } })).toMatchObject({
    seed: 0,
    task: 'multi',
    optimizer: { optimizer: 'SGD', lr: 0.01 },
    trainer: { batch_size: -1, shuffle: false },
    strategy: { weighted: false },
    callbacks: [{ name: 'convergence', rule: 'abs', tol: 0 }],
  });
});

test('what is not done gets one warning, and a tuning switch one note', async () => {
  const log = recordingLogger();
  await read({ param: { validation_freqs: 3, aggregate_every_n_epoch: 2, pin_memory: false, cuda: 0 } }, log);
  expect(log.lines.map((line) => line.replace(/: .*conf.json: (\w+).*/, ' $1'))).toEqual([
    'info cuda',
    'info pin_memory',
    'warn validation_freqs',
  ]);
});

test('validation_freqs counts epochs, and becomes the rounds between validations', async () => {
  const log = recordingLogger();
  const every = async (param, role) => (await read({ param: { epochs: 12, ...param }, role }, log)).validation.every;
  expect(await every({})).toBe(1);
  expect(await every({ validation_freqs: 3 })).toBe(3);
  expect(await every({ validation_freqs: 6, aggregate_every_n_epoch: 2 })).toBe(3);
  expect(log.lines).toEqual([]);
  expect(await every({ validation_freqs: 3, aggregate_every_n_epoch: 2 })).toBe(2);
  const guest = { 0: { net_0: { trainer: { param: { epochs: 12, validation_freqs: 2 } } } } };
  expect(await every({ validation_freqs: 4 }, { guest })).toBe(2);
  expect(log.lines).toEqual([expect.stringContaining('every 4 epochs'), expect.stringContaining('differs')]);
});

test("a role's param and optimizer replace the common ones whole", async () => {
  const override = {
    optimizer: { optimizer: 'SGD', lr: 1 },
    trainer: { param: { epochs: 11, aggregate_every_n_epoch: 2 } },
  };
  const job = await read({ param: { batch_size: 8 }, ...forHost('1', override) });
  expect(Object.keys(job.party_settings)).toEqual(['host-1']);
  expect(jobForParty(job, 'host-1')).toMatchObject({
    optimizer: override.optimizer,
    trainer: { batch_size: 512, local_epochs: 2, total_epochs: 11 },
  });
  expect(job.trainer).toMatchObject({ batch_size: 8, local_epochs: 1, total_epochs: 6 });
});

test.each([
  [
    ['all', '0'],
    [2, 1],
  ],
  [
    ['0', 'all'],
    [2, 2],
  ],
  [
    ['0|1', '1'],
    [1, 2],
  ],
])("the selectors %j apply in the file's order", async (selectors, rates) => {
  const overrides = selectors.map(
    (key, i) => `"${key}": {"net_0": {"optimizer": {"optimizer": "SGD", "lr": ${i + 1}}}}`,
  );
  const job = await readText(JSON.stringify(fateConf({ role: { host: 'HERE' } })).replace('"HERE"', `{${overrides}}`));
  expect(['host-0', 'host-1'].map((party) => jobForParty(job, party).optimizer.lr)).toEqual(rates);
});

test('only the arbiter decides on stopping early', async () => {
  const arbiter = { 0: { net_0: { trainer: { param: { epochs: 6, early_stop: 'diff' } } } } };
  const log = recordingLogger();
  const job = await read({ param: { early_stop: 'abs' }, role: { arbiter } }, log);
  expect(job.callbacks).toEqual([{ name: 'convergence', rule: 'diff', tol: 1e-4 }]);
  expect(log.lines).toContainEqual(expect.stringMatching(/^warn: .*only the arbiter's count/));
});

test.each([
  [table({ label_col: 'ill' }), 'ill'],
  [{ common: { data_transform_0: { with_label: true } } }, 'y'],
  [{ ...table({ label_col: 'label' }), common: { data_transform_0: { with_label: true, label_name: 'ill' } } }, 'ill'],
])('finds the label in %j', async (changes, label) => {
  expect((await read(changes)).dataset.label).toBe(label);
});

test('classes follow from the last sizing layer in numeric order, and a regression has none', async () => {
  const linear = (out_features) => ({ layer: 'Linear', out_features });
  const nn_define = { '10-10': linear(1), '11-11': { op: 'Flatten' }, '12-12': { layer: 'Sigmoid' }, '9-9': linear(5) };
  const job = await read({ nn: { nn_define, loss: { loss_fn: 'BCELoss' } } });
  expect(job.dataset.classes).toEqual(['0', '1']);
  expect(job.nn_define['11-11']).toEqual({ op: 'Flatten', start_dim: 1 });
  expect((await read({ nn: { loss: { loss_fn: 'MSELoss' } } })).dataset.classes).toBeUndefined();
});

const customModel = (class_name, param) => ({ '0-0': { layer: 'CustModel', module_name: 'm', class_name, param } });
const customLoss = (class_name, param) => ({ loss_fn: 'CustLoss', loss_module_name: 'm', class_name, param });

test('custom classes become plugins', async () => {
  const job = await read({
    nn: { nn_define: customModel('Tower', { width: 4 }), loss: customLoss('Focal', { gamma: 2 }) },
  });
  expect([job.nn_define, job.loss]).toEqual([{ '0-0': { layer: 'Tower', width: 4 } }, { loss_fn: 'Focal', gamma: 2 }]);
});

test.each([
  [{ param: { epoch: 3 } }, /line \d+: component_parameters.common.net_0.trainer.param: unknown key "epoch".*"epochs"/],
  [{ param: { collate_fn: 'Pad' } }, /collate_fn: a Hugging Face collator has no equivalent/],
  [{ param: { task_type: 'causal_ml' } }, /task_type: must be .* not "causal_ml"/],
  [{ nn: { ds_config: {} } }, /ds_config: DeepSpeed has no equivalent/],
  [{ nn: { trainer: { trainer_name: 'fedavg_graph_trainer' } } }, /"fedavg_graph_trainer" has no equivalent/],
  [{ nn: { dataset: { dataset_name: 'graph' } } }, /the data set "graph" has no equivalent/],
  [{ nn: { loss: undefined } }, /has no loss for guest/],
  [{ nn: { nn_define: { '0-0': { op: 'Flatten' } } } }, /0-0: Flatten with start_dim 0.*would mix the rows/],
  [{ nn: { loss: customLoss('CrossEntropyLoss') } }, /end the net in LogSoftmax and use NLLLoss/],
  [{ nn: { nn_define: customModel('Tower', { layer: 2 }) } }, /param.layer: that name is taken/],
  [table({ feature_dtype: 'double' }), /feature_dtype: "double" has no equivalent/],
  [table({ label_shape: [-1, 2] }), /label_shape: a table has one label a row/],
  [{ common: { scale_0: { method: 'min_max_scale' } } }, /scale_0: this component has no equivalent/],
  [{ common: { data_transform_0: { missing_fill: true } } }, /missing_fill: this has no equivalent/],
  [{ common: { net_1: { torch_seed: 1 } } }, /net_1: a job trains one net/],
  [forHost('12', {}), /role.host has no such party.*not party ids/],
  [forHost('0', { torch_seed: 5 }), /guest and host-0 differ in torch_seed \(100 and 5\)/],
  [
    forHost('all', { trainer: { param: { batch_size: 4 } } }),
    /number of rounds.*\(6 and 10\).*replaces the common one whole/,
  ],
  [{ job_parameters: { common: { job_type: 'predict' } } }, /Use `entente predict`/],
  [{ dsl_version: 1 }, /only confs of DSL version 2/],
  [{ components: {} }, /this is a FATE DSL file/],
])('refuses %j by name', async (changes, message) => {
  await expect(read(changes)).rejects.toThrow(message);
});

test('a conf with any value replaced gives a job or a clear error', async () => {
  const text = JSON.stringify(
    fateConf({ ...table({}), ...forHost('0', { torch_seed: 100 }), common: { dataio_0: {} } }),
  );
  const path = fileWith('');
  const anything = fc.oneof(
    fc.constantFrom(undefined, -1, 1e9, 'CustModel', 'CustLoss', {}, []),
    fc.jsonValue({ maxDepth: 2 }),
  );
  const property = fc.asyncProperty(fc.noBias(fc.nat(50)), anything, async (place, replacement) => {
    let seen = 0;
    const conf = JSON.parse(text, (key, value) => (key !== '' && seen++ === place ? replacement : value));
    writeFileSync(path, JSON.stringify(conf));
    const job = await resultOrClearError(readJob(path, SILENT), path);
    if (job) expect(job.dataset).toMatchObject({ name: 'table', scale: 'none' });
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});
