// Builds the JavaScript in dist/; tsc checks the source and writes the declarations. Node pays for every module that it
// loads, and a simulation starts many processes, so Entente's own hundreds are joined into a few. Libraries stay outside.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));
const PACKAGES = ['core', 'trainers', 'server', 'client'];
/** Where a process or a thread starts. */
const PROGRAMS = [
  'cli/src/main',
  'cli/src/simulation/party-process',
  'trainers/src/engine/runtime/thread-main',
  'trainers/src/data/raster/worker/main',
];

const entries = [...PACKAGES.flatMap((name) => [`${name}/src/index`, `${name}/src/internal`]), ...PROGRAMS];
const sources = {
  name: 'packages',
  setup: (bundler) =>
    bundler.onResolve({ filter: /^#/ }, ({ path }) => ({
      path: join(root, 'packages', path.slice(1), 'src/internal.ts'),
    })),
};

rmSync(join(root, 'dist/chunks'), { recursive: true, force: true });
await build({
  absWorkingDir: root,
  entryPoints: entries.map((entry) => `packages/${entry}.ts`),
  outbase: 'packages',
  outdir: 'dist',
  chunkNames: 'chunks/[name]-[hash]',
  bundle: true,
  splitting: true,
  packages: 'external',
  plugins: [sources],
  platform: 'node',
  format: 'esm',
  target: 'node20.19',
  logLevel: 'warning',
});
