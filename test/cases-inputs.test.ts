import ort from 'onnxruntime-node';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { TrainedModel } from 'entente/trainers';
import { describe, expect, test } from 'vitest';
import { load, open, refusal } from '../packages/data/src/testing/open.js';
import { ROOT } from './support/command.js';
import { federation, manifestOf, recorder } from './support/federation.js';
import { scratch } from './support/scratch.js';

const caseFile = (path) => join(ROOT, 'test/cases', path);

function table(header, count, rowOf) {
  const path = join(scratch(), 'data.csv');
  writeFileSync(path, [header, ...Array.from({ length: count }, (_, i) => rowOf(i))].join('\n'));
  return path;
}

const LINEAR = {
  rounds: 2,
  dataset: {},
  nn_define: [{ layer: 'Linear', out_features: 1 }],
  loss: { loss_fn: 'BCEWithLogitsLoss' },
  optimizer: { optimizer: 'Adam', lr: 0.1 },
};

/** Trains under masks, with a party for each file. */
async function train(files, job) {
  const site = federation();
  const names = files.map((_, i) => `p${i}`);
  const server = await site.serve({ ...LINEAR, parties: names, ...job });
  const parties = names.map((name, i) => site.party(name, { data: files[i] }));
  // A party that fails by itself leaves the server waiting; one that the server sends away does not say the cause.
  const ends = parties.map(({ finished }) =>
    finished.catch((error) => (/at the server/.test(error.message) ? server.finished : finished)),
  );
  const [{ checkpoint, last }] = await Promise.all([server.finished, ...ends]);
  return { out: site.out, schema: checkpoint.meta.schema, last, server, parties };
}

async function withModel(out, use) {
  const model = await TrainedModel.load(out, { log: recorder() });
  return use(model).finally(() => model.close());
}

const predict = (out, path) =>
  withModel(out, async (model) => {
    const rows = [];
    for await (const row of model.predict(path)) rows.push(row);
    return rows;
  });

/** The export's scores in plain onnxruntime. */
async function served(out, feeds) {
  const session = await ort.InferenceSession.create(join(out, manifestOf(out).models.best.onnx));
  expect(session.inputNames).toEqual(Object.keys(feeds));
  return [...(await session.run(feeds)).scores.data];
}

async function expectServedAsPredicted(out, path, feeds) {
  const predicted = (await predict(out, path)).map(({ score }) => expect.closeTo(score, 5));
  expect(await served(out, feeds)).toEqual(predicted);
}

const numbers = (...values) => new ort.Tensor(Float64Array.from(values));
const texts = (...values) => new ort.Tensor('string', values);

const namesWith = ({ columns }, flag) => columns.filter((column) => column[flag]).map(({ name }) => name);

describe('flags for empty cells', () => {
  // Only that `test` is empty tells the class. `rare` has nine gaps at each party.
  const visits = (gaps) =>
    table(
      'age,test,rare,y',
      40,
      (i) => `${30 + (i % 7)},${gaps && i % 2 ? '' : i % 5},${i < 9 ? '' : i % 3},${gaps ? i % 2 : 0}`,
    );
  const dataset = { label: 'y', missing_flags: true };

  test('true flags the columns that some party has ten gaps of, and the net learns from that', async () => {
    const { schema, out } = await train([visits(false), visits(true)], { rounds: 12, dataset });
    expect(namesWith(schema, 'missingFlag')).toEqual(['test']);
    expect(schema.rowShape).toEqual([4]);
    const rows = await predict(out, visits(true));
    expect(rows.map(({ result }) => result)).toEqual(rows.map(({ label }) => label));

    const warm = await train([visits(false), visits(false)], { initial_weights: out, dataset: { label: 'y' } });
    expect(warm.schema.columns).toEqual(schema.columns);
    await expect(
      train([], { parties: ['a', 'b'], initial_weights: out, dataset: { missing_flags: ['age'] } }),
    ).rejects.toThrow(/missing_flags: .*such flags for "test"/);
  });

  test('every number column gets one where no sums leave', async () => {
    const privacy = { noise_multiplier: 1, max_grad_norm: 1 };
    const { schema } = await train([visits(true), visits(true)], { privacy, dataset: { ...dataset, scale: 'none' } });
    expect(namesWith(schema, 'missingFlag')).toEqual(['age', 'test', 'rare']);
  });

  test('a list is taken as it is, and a name that is no number column is refused', async () => {
    const files = [visits(true), visits(true)];
    const { schema } = await train(files, { dataset: { missing_flags: ['RARE'] } });
    expect(namesWith(schema, 'missingFlag')).toEqual(['rare']);
    await expect(train(files, { dataset: { missing_flags: ['tset'] } })).rejects.toThrow(
      /"tset", which is not a feature/,
    );
  });
});

describe('frozen-warning: a label far from 0', () => {
  const homes = caseFile('frozen-warning/homes.csv');
  const [header, ...lines] = readFileSync(homes, 'utf8').trim().split('\n');
  const prices = lines.map((line) => Number(line.split(',')[2]));
  const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;
  const deviation = Math.sqrt(mean(prices.map((price) => (price - mean(prices)) ** 2)));
  const halves = () => [table(header, 20, (i) => lines[i]), table(header, 40, (i) => lines[20 + i])];
  const job = { loss: { loss_fn: 'MSELoss' }, dataset: { label: 'y', label_scale: 'standard' } };

  test("is scaled by the federation's sums, and predicted and measured in its own units", async () => {
    const { schema, out, server } = await train(halves(), { ...job, rounds: 10 });
    expect(schema.labelScaling.mean).toBeCloseTo(mean(prices), 6);
    expect(schema.labelScaling.deviation).toBeCloseTo(deviation, 6);
    expect(server.log.text()).not.toMatch(/frozen/);
    const errors = (await predict(out, homes)).map(({ result }, i) => result - prices[i]);
    const { rmse, loss } = await withModel(out, (model) => model.evaluate(homes));
    // The columns say little of the price. Without the scaling, the error would be the mean: five deviations.
    expect(rmse).toBeLessThan(1.1 * deviation);
    expect(rmse).toBeCloseTo(Math.sqrt(mean(errors.map((error) => error ** 2))), 0);
    expect(loss).toBeCloseTo((rmse / deviation) ** 2, 4);
  });

  test('is declared under differential privacy', async () => {
    const privacy = { noise_multiplier: 1, max_grad_norm: 1 };
    await expect(train(halves(), { ...job, privacy })).rejects.toThrow(/the label's mean and deviation would leave/);
    const scaling = { rooms: { mean: 3, deviation: 1 }, area: { mean: 90, deviation: 30 } };
    const declared = (more) => ({ ...job, privacy, dataset: { ...job.dataset, scaling: { ...scaling, ...more } } });
    await expect(train(halves(), declared())).rejects.toThrow(/scaling lacks the label "y"/);
    const y = { mean: 140_000, deviation: 30_000 };
    expect((await train(halves(), declared({ y }))).schema.labelScaling).toEqual(y);
  });

  test('a class is not scaled', async () => {
    await expect(train(halves(), { dataset: job.dataset })).rejects.toThrow(/only a regression has a label to scale/);
  });
});

describe('the ONNX export', () => {
  test('takes each column by name, as it is written', async () => {
    const wards = ['A+ (west)', 'Zürich Nord', '.*'];
    const header = 'v0,scores,ward,y';
    const rowOf = (i) => `${1e9 + (i % 7)},${i % 2 ? '' : i % 5},${wards[i % 3]},${i % 3 ? 0 : 1}`;
    const { out } = await train([table(header, 36, rowOf), table(header, 33, rowOf)], {
      dataset: { missing_flags: true },
    });
    const cells = [' a+ (WEST) ', 'ZU\u0308RICH  nord', '.*', 'unseen', ''];
    const path = table(header, 5, (i) => `${1e9 + i},${i === 1 ? '' : i},${cells[i]},0`);
    expect((await predict(out, path)).map(({ unseen }) => unseen)).toEqual([[], [], [], ['ward'], []]);
    const v0 = numbers(...cells.map((_, i) => 1e9 + i));
    await expectServedAsPredicted(out, path, { v0, scores_: numbers(0, NaN, 2, 3, 4), ward: texts(...cells) });
  });

  test('of numbers alone takes one matrix, and makes the flags and scales the label back', async () => {
    const rowOf = (i) => `${i % 2 ? '' : i},${i % 7},${20 + (i % 2)}`;
    const job = { loss: { loss_fn: 'MSELoss' }, dataset: { missing_flags: true, label_scale: 'standard' } };
    const { out } = await train([table('a,b,y', 20, rowOf), table('a,b,y', 22, rowOf)], job);
    const input = new ort.Tensor(Float32Array.of(0, 0, NaN, 1), [2, 2]);
    await expectServedAsPredicted(out, table('a,b,y', 2, rowOf), { input });
  });
});

const linesOf = (name) => readFileSync(caseFile(name), 'utf8').trim().split('\n');
const days = (...moments) => numbers(...moments.map((moment) => Date.parse(moment) / 86_400_000));

describe('dates', () => {
  const visits = caseFile('dates/visits.csv');
  const [header, ...lines] = linesOf('dates/visits.csv');
  const respelt = (spell) => table(header, lines.length, (i) => lines[i].replace(/^[^,]*/, (day) => spell(day, i)));

  test('are left out alike at every party, with a note, and the server is told none', async () => {
    const files = [visits, respelt(() => '1 March 2024'), respelt((_, i) => 45_000 + i), respelt(() => '')];
    const { schema, out, server, parties } = await train(files, { validation: { share: 0.2 } });
    expect(schema.columns).toMatchObject([{ name: 'visit', categories: [], unusedDates: true }, { name: 'age' }]);
    expect(schema.rowShape).toEqual([1]);
    for (const { log } of [server, parties[0]])
      expect(log.text()).toMatch(/dates in "visit" are left out.*dataset.dates/);
    expect(
      await predict(
        out,
        table('age', 2, (i) => 30 + i),
      ),
    ).toHaveLength(2);

    const told = async (path, settings) => (await open(path, settings)).told.description.columns[0].categories;
    expect(await told(visits, { categorical: ['visit'] })).toEqual([]);
    expect(await told(respelt((_, i) => (i % 2 ? 'alive' : `2024-03-0${1 + (i % 8)}`)))).toEqual([]);
    expect(await told(respelt((day, i) => ['a', 'b', 'c', '2024-03-01'][i % 4]))).toEqual(['a', 'b', 'c']);
  });

  test('give the days since a column or a day, the year, the month and the weekday', async () => {
    const dates = { left: { since: 'came' }, came: { since: '2024-01-01', parts: ['year', 'month', 'weekday'] } };
    const rows = ['29/02/2024,2024-03-02 12:00,0', '01/12/2023,,1'];
    const { schema, x } = await load(
      table('came,left,y', 2, (i) => rows[i]),
      { dates, missing_flags: ['left:days'] },
    );
    expect(schema.columns.map(({ name }) => name)).toEqual([
      'left:days',
      'came:days',
      'came:year',
      'came:month',
      'came:weekday',
    ]);
    const oneHot = (count, at) => Array.from({ length: count }, (_, i) => Number(i === at));
    expect(x).toEqual([
      2.5,
      0,
      59,
      2024,
      ...oneHot(12, 1),
      ...oneHot(7, 3),
      2.5,
      1,
      -31,
      2023,
      ...oneHot(12, 11),
      ...oneHot(7, 4),
    ]);
  });

  test('that can be read in two ways stop the party, unless it gives the format', async () => {
    const read = (cells, format) =>
      load(
        table('day,y', 2, (i) => `${cells[i]},${i}`),
        { dates: { day: { since: '2024-01-01' } } },
        { format },
      );
    const both = ['02/01/2024', '03/01/2024'];
    expect(await refusal(read(both))).toMatch(
      /line 2.*"02\/01\/2024" may have its day or its month first.*date_format=DD/,
    );
    expect((await read(both, { date_format: 'DD/MM/YYYY' })).x).toEqual([1, 2]);
    expect((await read(both, { date_format: 'MM/DD/YYYY' })).x).toEqual([31, 60]);
    expect(await refusal(read(['13/01/2024', '01/13/2024']))).toMatch(/line 3.*cannot have its day first, as "13/);
    expect(await refusal(read(['13/01/45', '14/01/45']))).toMatch(/century/);
    expect(await refusal(read(['2024-01-01', 'soon']))).toMatch(/"soon" is not a date/);
  });

  test('that are used need consent, are kept by a warm start, and are in the export', async () => {
    const rowOf = (i) =>
      `${1940 + i}-01-1${i % 9},2023-${String(1 + (i % 12)).padStart(2, '0')}-${10 + (i % 19)},${i % 2}`;
    const files = [table('born,visit,y', 30, rowOf), table('born,visit,y', 34, rowOf)];
    const dataset = { features: ['visit'], dates: { visit: { since: 'born', parts: ['year', 'month', 'weekday'] } } };
    const { out, schema } = await train(files, { dataset });
    const moments = [
      '2024-02-29T23:59Z',
      '2023-12-31',
      '2024-01-01',
      '2000-03-01',
      '1900-03-01',
      '1969-12-31T01:00Z',
      '',
    ];
    const path = table('born,visit,y', moments.length, (i) => `1950-06-01,${moments[i]},0`);
    await expectServedAsPredicted(out, path, {
      visit: days(...moments),
      born: days(...moments.map(() => '1950-06-01')),
    });
    const warm = { initial_weights: out, dataset: {} };
    expect((await train(files, warm)).schema.columns).toEqual(schema.columns);

    for (const job of [{ dataset }, warm]) {
      const site = federation();
      await site.serve({ ...LINEAR, parties: ['a', 'b'], ...job });
      const party = site.party('a', { data: files[0], policy: { columns: ['visit', 'y'] } });
      await party.log.says(/The job uses "born", which the policy/);
    }
  });

  test('that a model has as categories stay so', async () => {
    const categories = ['2024-03-02', '2024-03-01'];
    const { schema } = await load(visits, { features: ['visit'], categories: { visit: categories } });
    expect((await load(visits, {}, { schema, purpose: 'predict' })).x.slice(0, 4)).toEqual([0, 1, 1, 0]);
  });
});

describe('below-limit: a number written as a bound', () => {
  const lab = caseFile('below-limit/lab.csv');
  const [header] = linesOf('below-limit/lab.csv');
  const withCells = (cells, count = cells.length) =>
    table(header, count, (i) => `${30 + i},"${cells[i % cells.length]}",${i % 2}`);

  test('is the bound, with a flag for its side', async () => {
    const { x, source } = await load(withCells(['< 0,01', '0,5', '≥9', '≤ 2', '>=-1']), { features: ['troponin'] });
    expect(x).toEqual([0.01, -1, 0.5, 0, 9, 1, 2, -1, -1, 1].map(Math.fround));
    expect(source.summary().notes.join()).toMatch(/bound is taken for the number in 4 cells of "troponin"/);
  });

  test('works where only one party has such cells, in predict and in the export', async () => {
    const { schema, out, parties } = await train([withCells(['0.2', '0.4', '0.7'], 30), lab], {});
    expect(namesWith(schema, 'limitFlag')).toEqual(['troponin']);
    expect(parties[1].log.text()).toMatch(/10 cells of "troponin", such as "<0.01"/);
    const cells = ['<0.01', '0.01', ' >= 2 ', '≤1e-1', 'NA', ''];
    const path = table(header, cells.length, (i) => `30,${cells[i]},0`);
    const [below, exact] = await predict(out, path);
    expect(below.score).not.toBe(exact.score);
    await expectServedAsPredicted(out, path, { age: numbers(...cells.map(() => 30)), troponin: texts(...cells) });
    const one = (cell) => served(out, { age: numbers(30), troponin: texts(cell) });
    expect(await one('< 0,01')).toEqual([expect.closeTo(below.score, 5)]);
    for (const doubtful of ['1,234', '5 mg', '5%']) await expect(one(doubtful), doubtful).rejects.toThrow();
  });

  test('in fewer than ten rows is not told of', async () => {
    const flagAt = async (count) =>
      (await open(withCells(['<1', '2'], 2 * count))).told.description.columns[1].limitFlag;
    expect([await flagAt(9), await flagAt(10)]).toEqual([undefined, true]);
  });

  test('is no number in a label, or among bands', async () => {
    for (const bands of [
      ['<30', '30-50', '>50'],
      ['<65', '≥65'],
    ])
      expect((await load(withCells(bands))).schema.columns[1].categories).toHaveLength(bands.length);
    expect(await refusal(load(lab, { label: 'troponin' }, { labels: 'values' }))).toMatch(/"<0.01" is not a number/);
    expect(await refusal(load(withCells(['<1', '<1', '<1', '2', '3', 'lost'])))).toMatch(/"lost" is not a number/);
  });
});
