import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { EntenteError } from '../errors.js';
import { SILENT } from '../log.js';
import { damaged, resultOrClearError } from '../testing/damage.js';
import { fileWith } from '../testing/samples.js';
import { parseJob } from './job.js';
import { readJob, readJobFile } from './read.js';

const YAML = `rounds: 3
nn_define:
  - { layer: Linear, out_features: 1 }
loss: { loss_fn: MSELoss }
optimizer:
  optimizer: SGD
  lr: 1e-3
dataset: { label: Größe € }
`;
const WRITTEN = {
  rounds: 3,
  nn_define: [{ layer: 'Linear', out_features: 1 }],
  loss: { loss_fn: 'MSELoss' },
  optimizer: { optimizer: 'SGD', lr: 0.001 },
  dataset: { label: 'Größe €' },
};
const JSON_TEXT = JSON.stringify(WRITTEN, null, '\t');

const read = (content, log = SILENT) => readJob(fileWith(content, 'job.yaml'), log);

const SAVED_AS = {
  'UTF-8': (text) => text,
  'UTF-8 with a BOM': (text) => `\uFEFF${text}`,
  'UTF-16': (text) => Buffer.from(`\uFEFF${text}`, 'utf16le'),
  'big-endian UTF-16': (text) => Buffer.from(`\uFEFF${text}`, 'utf16le').swap16(),
  CRLF: (text) => text.replaceAll('\n', '\r\n'),
  CR: (text) => text.replaceAll('\n', '\r'),
  'a marked document': (text) => `%YAML 1.1\n---\n${text}\n---\n`,
};

test.each(Object.keys(SAVED_AS))('reads YAML and JSON saved as %s', async (form) => {
  for (const text of [YAML, JSON_TEXT]) expect(await read(SAVED_AS[form](text))).toEqual(parseJob(WRITTEN));
});

test.each(['latin1', 'utf16le'])('text in %s without a mark is refused, not guessed', async (encoding) => {
  await expect(read(Buffer.from(YAML, encoding))).rejects.toThrow(
    /job.yaml is not plain text in UTF-8.*save it as UTF-8/,
  );
});

test('initial_weights is relative to the job', async () => {
  const path = fileWith(`${YAML}initial_weights: ../start.safetensors`);
  expect((await readJob(path, SILENT)).initial_weights).toBe(join(dirname(dirname(path)), 'start.safetensors'));
});

test('names that look like numbers keep their spelling', async () => {
  const dataset = 'categories: { code: [250.1, 250.10, 007] }, scaling: { a: { mean: 1.50 } }';
  const job = await read(`parties: [007, 12]\n${YAML.replace('label: Größe €', dataset)}`);
  expect(job.parties).toEqual(['007', '12']);
  expect(job.dataset).toMatchObject({ categories: { code: [250.1, '250.10', '007'] }, scaling: { a: { mean: 1.5 } } });
});

test('aliases and merge keys work, and a written key beats a merged one', async () => {
  const layers = '- &a { layer: Linear, out_features: 1 }\n  - *a\n  - { out_features: 2, <<: *a }';
  const job = await read(YAML.replace(/- \{.*/, layers));
  expect(job.nn_define).toEqual([1, 1, 2].map((out_features) => ({ layer: 'Linear', out_features })));
});

test("a later fault in a layer gets that layer's line", async () => {
  const { within } = await readJobFile(fileWith(YAML), SILENT);
  const fail = () => {
    throw new EntenteError('job', 'nn_define, layer 0 (Linear): it is too small.');
  };
  expect(() => within(fail)).toThrow('line 3: nn_define, layer 0');
});

const bomb = Array.from({ length: 12 }, (_, i) => `a${i + 1}: &a${i + 1} [${`*a${i}, `.repeat(9)}]`).join('\n');

test.each([
  ['a repeated key', `${YAML}rounds: 4`, /job.yaml, line 9: the key "rounds" is also on line 1/],
  ['a repeated key in JSON', '{"a": 1,\n"a": 2}', /line 2: the key "a" is also on line 1/],
  ['tabs', YAML.replace('  lr', '\tlr'), /line 7: YAML does not allow tabs/],
  ['a pasted space', YAML.replace('loss: ', 'loss:\u00a0'), /line 4: .*non-breaking/],
  ['a comment in JSON', `// job\n${JSON_TEXT}`, /line 1: a comment starts with "#"/],
  ['a missing comma', JSON_TEXT.replace('3,', '3'), /job.yaml, line [23]: /],
  ['an unknown key', `${YAML}sed: 1`, /line 9: unknown key "sed". The nearest known key is "seed"/],
  ['a nested unknown key', `${YAML}privacy:\n  delta: 0.1\n  epsilom: 1`, /line 11: privacy: unknown key "epsilom"/],
  ['a wrong item', `${YAML}parties:\n  - a\n  - b c`, /line 11: parties\[1\]: /],
  ['a missing key', YAML.replace('rounds: 3\n', ''), /job.yaml: rounds: is missing/],
  ['infinity', YAML.replace('1e-3', '.inf'), /line 7: ".inf" is not a finite number/],
  ['a tag', YAML.replace('SGD', '!!python/name:SGD'), /line 6: a job takes no YAML tags/],
  ['a prototype', `${YAML}trainer: { __proto__: { name: x } }`, /line 9: .*__proto__/],
  ['layers whose order would be lost', 'nn_define: { in: {}, "1": {} }', /Start every key with its position/],
  ['two jobs', `${YAML}---\n${YAML}`, /line 9: a second document/],
  ['an empty file', '# nothing\n', /job.yaml is empty/],
  ['a table', 'a,b\n1,2\n', /job.yaml is not a job/],
  ['a binary file', Buffer.of(0x50, 0x4b, 3, 4, 0xff), /not plain text/],
  ['a large file', `${YAML}#${'x'.repeat(1 << 20)}`, /larger than 1 MiB/],
  ['deep brackets', '['.repeat(500_000), /nested more than 64 levels/],
  ['deep blocks', '- '.repeat(200_000), /nested more than 64 levels/],
  ['an alias to itself', 'a: &a [*a]', /nested more than 64 levels/],
  ['an alias to nothing', 'a: *b', /no anchor above is named "b"/],
  ['many aliases', `a: &a 1\nb: [${'*a, '.repeat(1001)}]`, /up to 1,000 aliases/],
  ['aliases that multiply', `a0: &a0 ${'x'.repeat(20)}\n${bomb}`, /aliases repeat this until/],
])('refuses %s', async (_, content, message) => {
  await expect(read(content)).rejects.toThrow(message);
});

test('any JSON settings come back the same from JSON and from YAML', async () => {
  const path = fileWith('');
  const property = fc.asyncProperty(fc.jsonValue({ stringUnit: 'grapheme', maxDepth: 4 }), async (value) => {
    const text = JSON.stringify({ ...WRITTEN, trainer: { value } });
    fc.pre(!text.includes('__proto__') && !text.includes('"<<"'));
    for (const content of [text, stringify(JSON.parse(text))]) {
      writeFileSync(path, content);
      expect(await readJob(path, SILENT)).toEqual(parseJob(JSON.parse(text)));
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test.each([
  ['YAML', YAML],
  ['JSON', JSON_TEXT],
])('damaged %s gives a clear error, or a job that means what JSON would', async (_, text) => {
  const path = fileWith('');
  const property = fc.asyncProperty(damaged(Buffer.from(text)), async (bytes) => {
    writeFileSync(path, bytes);
    const job = await resultOrClearError(readJob(path, SILENT), path);
    if (!job) return;
    const asJson = await new Promise((resolve) =>
      resolve(JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes))),
    ).catch(() => JSON.parse(JSON.stringify(job)));
    expect(job).toEqual(parseJob(asJson));
  });
  await fc.assert(property, { seed: 2, numRuns: 300 });
});
