import { writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { Random, SILENT } from '#core';
import { createRegistry, inspectTable } from '#trainers';
import { TrainedModel } from '../packages/trainers/src/prediction/trained-model.js';
import { starterJob } from '../packages/trainers/src/starter/job-text.js';
import { ROOT } from './support/command.js';
import { federation } from './support/federation.js';
import { runAll } from './support/points.js';
import { folderWith } from './support/saved-model.js';

const csvOf = (rows) => [Object.keys(rows[0]), ...rows.map(Object.values)].join('\n');
const times = (length, make) => Array.from({ length }, (_, i) => make(i));

async function textFor(path, label = 'y') {
  return starterJob(await inspectTable(path, { label, registry: createRegistry(), log: SILENT }));
}
const datasetFor = async (rows) => parse(await textFor(folderWith({ rows: csvOf(rows) })('rows'))).dataset;

/** Trains the job at one party for each file, and gives the last validation and the measures on `testFile`. */
async function train(job, files, testFile) {
  const site = federation();
  const settings = { ...job, parties: Object.keys(files) };
  const { last } = await runAll(site, settings, (name) => files[name]);
  const model = await TrainedModel.load(site.out, { log: SILENT });
  return { validation: last.validation, tested: await model.evaluate(testFile).finally(() => model.close()) };
}

/** Several visits of each patient, in no order. `trait` is the patient's, and `visit` each visit's. */
function visits(random, patients, trait, visit = () => ({})) {
  const rows = times(patients, trait).flatMap((own) => times(1 + random.below(7), () => ({ ...own, ...visit() })));
  return Array.from(random.permutation(rows.length), (i) => rows[i]);
}

describe('repeated identifiers', () => {
  const random = new Random('people');
  const measured = () => ({ sbp: Math.round(random.normal(130, 15)), y: random.below(2) });

  test.each(['patient_id', 'PatientID', 'Subject', 'MRN', 'USUBJID', 'customer no', 'id', 'study_id'])(
    'are known by the name %s',
    async (name) => {
      const dataset = await datasetFor(visits(random, 80, (i) => ({ [name]: 5000 + 3 * i }), measured));
      expect(dataset).toMatchObject({ group: name, features: ['sbp'] });
    },
  );

  test.each([
    ['their label', (i) => ({ k: `K${i}`, y: random.below(2) }), () => ({ sbp: measured().sbp })],
    ['their sex and age', (i) => ({ k: 7 * i, sex: 'FM'[random.below(2)], age: 20 + random.below(70) }), measured],
  ])('are known under any name if their rows share %s', async (_, trait, visit) => {
    const dataset = await datasetFor(visits(random, 150, trait, visit));
    expect(dataset.group).toBe('k');
    expect(dataset.features).not.toContain('k');
  });

  test('are known by a plain name if they are few, which a family or a school subject is not', async () => {
    const rows = times(240, (i) => ({ family: 1 + (i % 4), subject: 'abc'[i % 3], patient_id: `P${i % 8}`, y: i % 2 }));
    const dataset = await datasetFor(rows);
    expect(dataset.group).toBe('patient_id');
    expect(dataset.features).not.toContain('patient_id');
    const anonymous = rows.map(({ family, subject, y }) => ({ family, subject, y }));
    expect((await datasetFor(anonymous)).features).toEqual(['family', 'subject']);
  });

  test('the patient goes before the admission, which is no feature either', async () => {
    const rows = times(600, (i) => ({ row_id: i, admission_id: i >> 1, patient_id: Math.floor(i / 6), ...measured() }));
    expect(await datasetFor(rows)).toMatchObject({ id: 'row_id', group: 'patient_id', features: ['sbp'] });
  });

  test.each([1, 2, 3, 4, 5])('are not seen in measurements and codes that repeat (seed %i)', async (seed) => {
    const draw = new Random('measurements', seed);
    const rows = times(150 * seed, () => {
      const [age, code] = [20 + draw.below(70), draw.below(40)];
      const own = { age, born: 2020 - age, decade: Math.floor(age / 10), pulse: 50 + draw.below(60) };
      return { ...own, icd: `D${10 + code}`, chapter: 'abcd'[Math.floor(code / 10)], y: Number(age > 60) };
    });
    const dataset = await datasetFor(rows);
    expect(dataset.group).toBeUndefined();
    expect(dataset.features).toEqual(['age', 'born', 'decade', 'pulse', 'chapter']);
  });

  test('are not seen in a table that is sorted by its label and by age', async () => {
    const row = () => ({ age: 20 + random.below(70), pulse: 50 + random.below(40), y: random.below(2) });
    const rows = times(300, row).sort((a, b) => a.y - b.y || a.age - b.age);
    expect(await datasetFor(rows)).toMatchObject({ features: ['age', 'pulse'] });
  });

  test('are not seen in an amount that is mostly 0, even if each other value has one label', async () => {
    const rows = times(900, (i) => (i % 3 ? { gain: 0, y: 0 } : { gain: 500 + (i % 120), y: (i % 120) % 2 }));
    expect(await datasetFor(rows)).toMatchObject({ features: ['gain'] });
  });

  test('must be filled', async () => {
    const rows = visits(random, 80, (i) => ({ patient: i === 3 ? '' : `P${i}` }), measured);
    await expect(datasetFor(rows)).rejects.toThrow(/"patient" tells whose each row is, and is empty in/);
  });

  test('keep a model that only remembers its patients from scoring well', async () => {
    const traits = () => Object.fromEntries(times(60, (i) => [`gene${i}`, random.normal(0, 1).toFixed(2)]));
    const table = (from) => {
      const trait = (i) => ({ patient: from + i, ...traits(), y: random.below(2) });
      return csvOf(visits(random, 120, trait, () => ({ sbp: measured().sbp })));
    };
    const at = folderWith({ a: table(0), b: table(1000), test: table(2000) });
    const job = { ...parse(await textFor(at('a'))), rounds: 30, callbacks: [] };
    const files = { a: at('a'), b: at('b') };
    expect((await train(job, files, at('test'))).validation.auc).toBeLessThan(0.65);
    const ungrouped = { ...job, dataset: { ...job.dataset, group: undefined } };
    expect((await train(ungrouped, files, at('test'))).validation.auc).toBeGreaterThan(0.8);
  });
});

test.each([
  ['cancer', 10, 'healthy', 'cancer'],
  ['malignant', 10, 'benign', 'malignant'],
  ['0', 10, '1', '0'],
  ['0', 45, '1', '1'],
  ['cancer', 45, 'healthy', 'cancer'],
])('with %s in %i rows of 100 and %s in the rest, %s is positive', async (rare, share, common, positive) => {
  const dataset = await datasetFor(times(200, (i) => ({ x: i / 7, y: i % 100 < share ? rare : common })));
  expect(dataset).toMatchObject({ classes: [rare, common].sort(), positive });
});

test('the job says why each column is left out, and quotes no cell', async () => {
  const rows = times(900, (i) => ({
    seen: `2021-0${1 + (i % 9)}-15`,
    diagnosis: `secret-${i % 30}`,
    note: `secret ${i}`,
    dose: i === 5 ? 'secret' : i / 9,
    crp: i % 4 ? i / 3 : '',
    y: Math.floor(i / 30) % 2,
  }));
  const text = await textFor(folderWith({ rows: csvOf(rows) })('rows'));
  expect(parse(text)).toMatchObject({
    validation: { share: 0.2 },
    dataset: { features: ['crp'], missing_flags: true },
  });
  for (const reason of [/"seen" #.*dates/, /"diagnosis" #.*30 values/, /"note" #.*free text/, /"dose" #.*be read/]) {
    expect(text).toMatch(reason);
  }
  expect(text).not.toMatch(/secret|2021/);
});

test('a table whose columns are all left out is refused with the reasons', async () => {
  const rows = times(40, (i) => ({ seen: `2021-0${1 + (i % 9)}-15`, note: `text ${i}`, y: i % 2 }));
  await expect(datasetFor(rows)).rejects.toThrow(/no column to learn from.*"seen".*dates.*"note".*free text/s);
});

describe('the first model', () => {
  test.each([
    ['numbers', (i) => i % 3],
    ['categories', (i) => 'abc'[i % 3]],
  ])('learns a large label from %s at parties too small to give sums', async (_, cell) => {
    const table = (length) => csvOf(times(length, (i) => ({ x: cell(i), y: 200_000 + 50_000 * (i % 3) + i })));
    const at = folderWith({ all: table(36), part: table(9) });
    const job = { ...parse(await textFor(at('all'))), rounds: 30 };
    expect((await train(job, { a: at('part'), b: at('part') }, at('all'))).tested.r2).toBeGreaterThan(0.8);
  });

  test("comes close to a pooled logistic regression's AUC of 0.873 on four hospitals' heart data", async () => {
    const file = (name) => `${ROOT}bench/first-model/heart/${name}.csv.gz`;
    const files = Object.fromEntries(['cleveland', 'hungarian', 'switzerland', 'va'].map((name) => [name, file(name)]));
    const { tested } = await train(parse(await textFor(file('cleveland'), 'disease')), files, file('test'));
    expect(tested.auc).toBeGreaterThan(0.862);
  });

  test('learns what no line can, and that a test was not ordered', async () => {
    const random = new Random('bent');
    const row = () => {
      const [a, b, ordered] = [random.normal(0, 1), random.normal(0, 1), random.below(2)];
      const risk = 2 * a * b + 3 * (ordered - 0.5) + random.normal(0, 0.5);
      return { a, b, lactate: ordered ? random.normal(2, 1) : '', y: Number(risk > 0) };
    };
    const at = folderWith();
    for (const name of ['a', 'b', 'test']) writeFileSync(at(name), csvOf(times(800, row)));
    const { tested } = await train(parse(await textFor(at('a'))), { a: at('a'), b: at('b') }, at('test'));
    expect(tested.auc).toBeGreaterThan(0.97);
  });
});
