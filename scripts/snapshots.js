// Writes the snapshots of what Entente promises to keep, and the manual's reference, from the build.
// With --check it only compares them.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { combinationsPage } from './snapshots/combinations-page.js';
import { commandsPage } from './snapshots/commands-page.js';
import { jobJsonSchema } from './snapshots/job-schema.js';
import { jobPage, layersPage, policyPage } from './snapshots/key-pages.js';
import { libraryPage } from './snapshots/library-page.js';
import { pretty } from './snapshots/markdown.js';
import { messagesPage } from './snapshots/messages-page.js';
import { readPublicApi } from './snapshots/public-types.js';
import { whatLeavesPage } from './snapshots/what-leaves-page.js';

const root = fileURLToPath(new URL('..', import.meta.url));
process.chdir(root);
const { values: flags } = parseArgs({ options: { check: { type: 'boolean' }, unreleased: { type: 'boolean' } } });
const SNAPSHOTS = 'test/compatibility/snapshots';
const IMAGE = `${SNAPSHOTS}/protocol.binpb`;
const BUF = join(root, 'node_modules/.bin/buf');

function fail(...lines) {
  console.error(lines.join('\n'));
  process.exit(1);
}

/** The help of a command, and of each below it. */
function helpOf(command) {
  const words = [...command, '--help'];
  const text = execFileSync(process.execPath, ['dist/cli/src/main.js', ...words], { encoding: 'utf8' });
  const listed = /^Usage: .*\[command\]/.test(text) ? text.matchAll(/^ {2}(?!entente |help )([a-z][\w-]*) /gm) : [];
  const below = Array.from(listed, ([, name]) => helpOf([...command, name]));
  return [`$ entente ${words.join(' ')}\n${text}`, ...below].join('\n');
}

// The image is replaced below, so a breaking change must not get that far.
if (!flags.unreleased && spawnSync(BUF, ['breaking', '--against', IMAGE], { stdio: 'inherit' }).status !== 0) {
  fail('proto/ breaks the stored image. Undo that; or, if no release had it yet: npm run snapshots -- --unreleased');
}
const { api, faults } = readPublicApi(root);
if (faults.length > 0) fail(...faults);

const types = api.map(({ entry, members }) => `// ${entry}\n\n${members.map(({ text }) => text).join('\n')}\n`);
const help = helpOf([]);
const texts = {
  'job.schema.json': JSON.stringify(jobJsonSchema()),
  'docs/reference/job.md': jobPage(),
  'docs/reference/layers.md': layersPage(),
  'docs/reference/policy.md': policyPage(),
  'docs/reference/commands.md': commandsPage(help),
  'docs/reference/messages.md': messagesPage(root),
  'docs/reference/library.md': libraryPage(api),
  'docs/reference/combinations.md': combinationsPage(),
  'docs/what-leaves.md': whatLeavesPage(readFileSync('docs/what-leaves.md', 'utf8')),
};
const files = {
  [IMAGE]: execFileSync(BUF, ['build', '--exclude-source-info', '--output', '-#format=binpb']),
  [`${SNAPSHOTS}/types.txt`]: types.join('\n'),
  [`${SNAPSHOTS}/help.txt`]: help,
};
for (const [path, text] of Object.entries(texts)) files[path] = await pretty(path, text);

const stale = Object.entries(files).filter(
  ([path, content]) => !existsSync(path) || !readFileSync(path).equals(Buffer.from(content)),
);
for (const [path, content] of stale) {
  if (flags.check) spawnSync('diff', ['-u', path, '-'], { input: content, stdio: ['pipe', 'inherit', 'inherit'] });
  else {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
    console.log(`Wrote ${path}`);
  }
}
if (flags.check && stale.length > 0) {
  fail('The snapshots differ. If nothing that users rely on is removed or changed, run: npm run snapshots');
}
