// Writes the snapshots of what Entente promises to keep, from the build. With --check it only compares them.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { format, resolveConfig } from 'prettier';
import { jobJsonSchema } from './snapshots/job-schema.js';
import { readPublicApi } from './snapshots/public-types.js';
import { whatLeavesPage } from './snapshots/what-leaves.js';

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

const pretty = async (path, text) => format(text, { ...(await resolveConfig(path)), filepath: path });

/** The page's introduction is written by hand, and its lists follow from the entry points. */
function apiPage(api) {
  const [introduction] = readFileSync('docs/api.md', 'utf8').split('\n## `entente/');
  const lists = api.map(({ entry, members }) => {
    const rows = members.filter(({ isValue }) => isValue).map(({ name, summary }) => `- \`${name}\`: ${summary}`);
    const types = members.filter(({ isValue }) => !isValue).map(({ name }) => `\`${name}\``);
    const wrapped = `Types: ${types.join(', ')}.`.replace(/(.{1,120})(?: |$)/g, '$1\n');
    return `## \`${entry}\`\n\n${rows.join('\n')}\n\n${wrapped}`;
  });
  return pretty('docs/api.md', [introduction, ...lists].join('\n'));
}

// The image is replaced below, so a breaking change must not get that far.
if (!flags.unreleased && spawnSync(BUF, ['breaking', '--against', IMAGE], { stdio: 'inherit' }).status !== 0) {
  fail('proto/ breaks the stored image. Undo that; or, if no release had it yet: npm run snapshots -- --unreleased');
}
const { api, faults } = readPublicApi(root);
if (faults.length > 0) fail(...faults);

const types = api.map(({ entry, members }) => `// ${entry}\n\n${members.map(({ text }) => text).join('\n')}\n`);
const files = {
  [IMAGE]: execFileSync(BUF, ['build', '--exclude-source-info', '--output', '-#format=binpb']),
  [`${SNAPSHOTS}/types.txt`]: types.join('\n'),
  [`${SNAPSHOTS}/help.txt`]: helpOf([]),
  'job.schema.json': await pretty('job.schema.json', JSON.stringify(jobJsonSchema())),
  'docs/api.md': await apiPage(api),
  'docs/what-leaves.md': await pretty(
    'docs/what-leaves.md',
    whatLeavesPage(readFileSync('docs/what-leaves.md', 'utf8')),
  ),
};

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
