// Bundles the dashboard's page into one script and one style sheet, which the server puts inside its HTML.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));

// Every report is a copy of these libraries, so their licences travel in it.
const licences = ['preact', 'uplot'].map(
  (name) => `/*! ${name}\n${readFileSync(join(root, 'node_modules', name, 'LICENSE'), 'utf8').trim()}\n*/`,
);

await build({
  absWorkingDir: root,
  entryPoints: ['packages/dashboard/page/main.tsx', 'packages/dashboard/page/main.css'],
  outdir: 'dist/dashboard/page',
  bundle: true,
  minify: true,
  target: ['chrome111', 'firefox121', 'safari16.4'],
  // A browser turns CRLF into LF before it checks the script against the policy's hash.
  banner: { js: licences.join('\n').replaceAll('\r', '') },
  logLevel: 'warning',
});
