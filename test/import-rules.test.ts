import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ESLint } from 'eslint';
import tseslint from 'typescript-eslint';
import { expect, test } from 'vitest';
import config from '../eslint.config.js';
import { importRules } from '../scripts/lint/import-rules.js';
import { scratch } from './support/scratch.js';

/** What the project's own settings for its import rules say about a tree of these files. */
async function lint(files: Record<string, string>): Promise<string[]> {
  const root = scratch();
  for (const [name, text] of Object.entries(files)) {
    const path = join(root, 'packages', name.replace('/', '/src/'));
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }
  const ours = config.filter(({ rules = {} }) => Object.keys(rules).some((name) => name.startsWith('imports/')));
  const overrideConfig = [
    { files: ['**/*.ts'], languageOptions: { parser: tseslint.parser } },
    ...ours.map((part) => ({ ...part, plugins: {} })),
    { plugins: { imports: importRules(root) } },
  ];
  const results = await new ESLint({ cwd: root, overrideConfigFile: true, overrideConfig }).lintFiles('packages');
  return results.flatMap(({ messages }) => messages.map(({ message }) => message));
}

test.each([
  "import { a } from './a.js';",
  "import './a.js';",
  "import type { A } from './a.js';",
  "import { type A } from './a.js';",
  "export * from './a.js';",
  "export type { A } from './a.js';",
  "export const load = () => import('./a.js');",
  "export type B = import('./a.js').A;",
])('a circle is refused when it closes with %s', async (closing) => {
  const files = { 'core/a.ts': "import type { B } from './b.js';", 'core/b.ts': "import './c.js';" };
  expect(await lint({ ...files, 'core/c.ts': `// ${closing}` })).toEqual([]);
  const messages = await lint({ ...files, 'core/c.ts': closing });
  expect(messages).toHaveLength(3);
  expect(messages[0]).toMatch(/^Import circle: \S+a\.ts > \S+b\.ts > \S+c\.ts > \S+a\.ts\./);
});

test('a circle is followed through entry points', async () => {
  const messages = await lint({
    'core/index.ts': "export * from './a.js';",
    'core/a.ts': "import type { B } from '#data';",
    'data/index.ts': "export * from './b.js';",
    'data/b.ts': "import { a } from '#core';",
  });
  expect(messages.filter((message) => message.startsWith('Import circle'))).toHaveLength(4);
});

test.each([
  ['core/a.ts', "import type { B } from '#data';", /^core may import only its own files\.$/],
  ['data/a.ts', "await import('#engine');", /^data may import only its own files, #core\.$/],
  ['data/a.ts', "import '#data';", /^data may import only/],
  ['data/a.ts', "import '../../core/src/b.js';", /only at entry points/],
  ['data/a.ts', "import '../../../test/support/scratch.js';", /only at entry points/],
  ['data/a.ts', "import 'entente/core';", /only at entry points/],
  ['data/a.test.ts', "import '../../trainers/src/b.js';", /^trainers comes after data/],
  ['unlisted/a.ts', "import '#core';", /its place in the list/],
])('%s may not %s', async (file, text, message) => {
  expect(await lint({ [file]: text })).toEqual([expect.stringMatching(message)]);
});

test('imports that point up the list pass', async () => {
  const files = {
    'data/a.ts': "import '#core'; import 'node:fs';",
    'data/a.test.ts': "import './a.js'; import '../../core/src/b.js'; import '../../../test/support/scratch.js';",
  };
  expect(await lint(files)).toEqual([]);
});
