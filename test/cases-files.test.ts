import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { load, open, refusal } from '../packages/data/src/testing/open.js';
import { entente, ROOT, succeed } from './support/command.js';
import { scratch } from './support/scratch.js';

const example = (...names) => join(ROOT, 'test/cases', ...names);

function copyOf(name) {
  const folder = scratch();
  cpSync(example(name), folder, { recursive: true });
  return folder;
}

/** The data set of the job that `init` writes, once `check` has accepted it. */
async function initAndCheck(data, label, ...flags) {
  const job = join(scratch(), 'job.yaml');
  await succeed('init', data, '--label', label, '--out', job, ...flags);
  await succeed('check', job, '--data', data, ...flags);
  return parse(readFileSync(job, 'utf8')).dataset;
}

test('33 rows train under BatchNorm in batches of 16', async () => {
  const [job, data] = ['job.yaml', 'a.csv'].map((name) => example('batchnorm-last-row', name));
  expect((await succeed('check', job, '--data', data)).stdout).toMatch(/33 rows.*The data fits the job/s);
});

test.each([
  ['unlabelled-rows/air.csv', 'y', { label_scale: 'standard', features: ['temp', 'wind'] }],
  ['open-ended-count/homes.csv', 'y', { categories: { children: ['0', '1', '2', '3+'] } }],
  ['no-header/silent.csv', '4', { header: 'none', features: ['1', '2', '3'] }],
  ['init-two-sheets/book.xlsx', 'accepted', { sheet: 'Data' }],
  ['from-pandas/named-index.parquet', 'y', { features: ['v'], id: 'patient' }],
])('init reads %s as its owner does', async (name, label, dataset) => {
  expect(await initAndCheck(example(name), label)).toMatchObject(dataset);
});

describe('a table that lists pictures', () => {
  test.each(['list.csv', 'short.csv'])('%s gets a job for the pictures', async (name) => {
    const dataset = await initAndCheck(example('picture-list-column', name), 'label');
    expect(dataset).toMatchObject({ name: 'image', file: 'filepath', label: 'label', classes: ['cat', 'dog'] });
  });

  test('is known by its cells, whatever its columns are called and wherever it lies', async () => {
    const folder = scratch();
    cpSync(example('picture-list-column'), join(folder, 'scans'), { recursive: true });
    const rows = Array.from({ length: 12 }, (_, i) => `ward ${i},scans/p${i + 12}.png,scans/p${i}.png,${i % 2}`);
    writeFileSync(join(folder, 'list.csv'), ['path,mask,Aufnahme,y', ...rows].join('\n'));
    const dataset = await initAndCheck(
      join(folder, 'list.csv'),
      'y',
      '--data-format',
      `folder=${join(folder, 'scans')}`,
    );
    expect(dataset).toMatchObject({ name: 'image', file: 'Aufnahme' });
  });

  test("keeps a patient's pictures together", async () => {
    const list = join(copyOf('picture-list-column'), 'list.csv');
    const rows = Array.from({ length: 24 }, (_, i) => `p${i}.png,P${i >> 1},${i % 2}`);
    writeFileSync(list, ['scan,patient_id,y', ...rows].join('\n'));
    expect(await initAndCheck(list, 'y')).toMatchObject({ file: 'scan', group: 'patient_id' });
  });

  test('needs no header', async () => {
    const list = join(copyOf('picture-list-column'), 'list.csv');
    writeFileSync(list, readFileSync(list, 'utf8').replace(/.*\r?\n/, ''));
    const dataset = await initAndCheck(list, '2');
    expect(dataset).toMatchObject({ file: '1', label: '2', header: 'none' });
    expect((await open(list, dataset)).source.rows).toBe(24);
  });

  test('is not taken for an ordinary table because one picture is gone', async () => {
    const folder = copyOf('picture-list-column');
    rmSync(join(folder, 'p3.png'));
    const { code, stderr } = await entente('init', join(folder, 'list.csv'), '--label', 'label');
    expect(code).not.toBe(0);
    expect(stderr).toContain('lacks 1 picture that the table names: "p3.png"');
  });
});

describe('damaged pictures', () => {
  const name = 'damaged-pictures-one-by-one';
  const listed = (message) => [...message.matchAll(/^\s*\S*pics.(\w.\d\.\w+): /gm)].map(([, file]) => file);

  test('are all listed by check', async () => {
    const { code, stderr } = await entente('check', example(name, 'job.yaml'), '--data', example(name, 'pics'));
    expect(code).not.toBe(0);
    expect(stderr).toContain('2 pictures cannot be used');
    expect(listed(stderr)).toEqual(['a/2.jpg', 'b/2.jpg']);
  });

  test('are listed with those that are empty, have no header or have another size', async () => {
    const pics = join(copyOf(name), 'pics');
    writeFileSync(join(pics, 'a/0.jpg'), '\xff\xd8\xff', 'latin1');
    writeFileSync(join(pics, 'b/0.jpg'), '');
    cpSync(join(ROOT, 'packages/data/src/image/fixtures/grey.png'), join(pics, 'b/3.png'));
    const message = await refusal(open(pics, { name: 'image' }));
    expect(listed(message)).toEqual(['a/0.jpg', 'a/2.jpg', 'b/0.jpg', 'b/2.jpg', 'b/3.png']);
  });

  test('are all listed when a model is evaluated on them', async () => {
    const pics = join(copyOf(name), 'pics');
    for (const file of ['a/2.jpg', 'b/2.jpg']) rmSync(join(pics, file));
    const { schema } = await load(pics, { name: 'image' });
    const message = await refusal(load(example(name, 'pics'), { name: 'image' }, { purpose: 'evaluate', schema }));
    expect(listed(message)).toEqual(['a/2.jpg', 'b/2.jpg']);
  });
});
