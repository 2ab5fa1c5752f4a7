import { copyFileSync, existsSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { parse } from 'csv-parse/sync';
import { InferenceSession } from 'onnxruntime-node';
import { expect, test } from 'vitest';
import { ROOT } from './support/command.js';
import { historyOf } from './support/federation.js';
import { blocksOf, filesUnder, runCommands, startCommand, textOf } from './support/manual.js';
import { scratch } from './support/scratch.js';

const PAGES = ['README.md', ...filesUnder('docs', '.md'), ...filesUnder('examples', '.md')];

const proseOf = (page) => textOf(page).replace(/^```[^]*?^```/gm, '');

/** The anchors that GitHub gives a page's headings. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );

function linksOf(page) {
  const prose = proseOf(page).replace(/`[^`]*`/g, '');
  return [...prose.matchAll(/(?:\]\(|src=")([^)"]+)/g)]
    .map(([, link]) => link)
    .filter((link) => !/^\w+:/.test(link))
    .map((link) => {
      const [path, anchor] = link.split('#');
      return { page, link, anchor, target: path ? posix.join(posix.dirname(page), path) : page };
    });
}

test('every relative link and anchor resolves', () => {
  const links = PAGES.flatMap(linksOf);
  expect(links.length).toBeGreaterThan(PAGES.length);
  const broken = links.filter(
    ({ target, anchor }) => !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor)),
  );
  expect(broken.map(({ page, link }) => `${page}: ${link}`)).toEqual([]);
});

test('the README lists every page, and the index of examples every example', () => {
  const unlisted = (index, paths) => paths.filter((path) => !linksOf(index).some(({ target }) => target === path));
  expect(unlisted('README.md', filesUnder('docs', '.md'))).toEqual([]);
  const examples = filesUnder('examples', '').filter((path) => /^examples\/[^/.]+$/.test(path));
  expect(unlisted('examples/README.md', examples)).toEqual([]);
  expect(examples.filter((folder) => !PAGES.includes(`${folder}/README.md`))).toEqual([]);
});

test("the README's commands go from a table to a model, and its deployment trains the same one", async () => {
  const [[demo, tests], deployment, ownTable, ...unknown] = blocksOf('README.md');
  // command-line.test.ts runs the demo.
  expect([demo, tests, unknown]).toEqual(['npm ci && npm run demo', 'npm ci && npm test', []]);

  const wdbc = (name) => join(ROOT, 'examples/wdbc', name);
  const folderWith = (files) => {
    const folder = scratch();
    for (const [name, source] of Object.entries(files)) copyFileSync(source, join(folder, name));
    return folder;
  };
  const tables = Object.fromEntries(['north.csv', 'south.csv', 'test.csv'].map((name) => [name, wdbc(name)]));
  const desk = folderWith({ ...tables, 'new.csv': wdbc('east.csv') });
  await runCommands(ownTable, desk);
  const predictions = parse(readFileSync(join(desk, 'predictions.csv')), { columns: true, bom: true });
  expect(predictions.filter((row) => row.predict_result === row.label).length / predictions.length).toBeGreaterThan(
    0.9,
  );
  expect((await InferenceSession.create(join(desk, 'model.onnx'))).outputNames).toContain('scores');

  const [serve, ...joins] = deployment;
  const onLoopback = serve.replace(/--listen \S+ --public-host \S+$/, '--listen 127.0.0.1:0 --public-host 127.0.0.1');
  expect(onLoopback).not.toBe(serve);
  const site = folderWith({ 'job.yaml': join(desk, 'job.yaml') });
  const server = startCommand(onLoopback, site);
  await server.says(/Listening/);
  await Promise.all(
    joins.map((command) => {
      const [, invite, data] = /--invite (\S+) --data (\S+)/.exec(command);
      return runCommands(
        [command],
        folderWith({ [invite]: join(site, 'federation/invites', invite), [data]: wdbc(data) }),
      );
    }),
  );
  expect(await server.ended).toMatchObject({ code: 0 });
  expect(historyOf(join(site, 'run')).at(-1).parties).toEqual(['north', 'south']);
  // Only the simulation has a validation file, so the two stop at different rounds.
  const [deployed, simulated] = [site, desk].map((folder) =>
    historyOf(join(folder, 'run')).map((line) => line.train_loss),
  );
  const shared = Math.min(deployed.length, simulated.length);
  expect(shared).toBeGreaterThan(15);
  expect(deployed.slice(0, shared)).toEqual(simulated.slice(0, shared));
});
