import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const packages = fileURLToPath(new URL('packages', import.meta.url));

// A developer's own MLflow server must not get the tests' runs.
for (const name of Object.keys(process.env)) if (name.startsWith('MLFLOW_')) delete process.env[name];

/** These need more than Node, so each is a folder under test/ with a command of its own: `npm run test:NAME`. */
const APART = ['browser', 'trackers'];
const testsOf = (name) => `test/${name}/**/*.test.ts`;

export default defineConfig({
  resolve: {
    // Tests in this process run the source; the processes that they start run the build.
    alias: [
      { find: /^#(core|trainers|server|client)$/, replacement: `${packages}/$1/src/internal.ts` },
      { find: /^entente\/(core|trainers|server|client)$/, replacement: `${packages}/$1/src/index.ts` },
    ],
  },
  test: {
    testTimeout: 120_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    projects: [
      { name: 'node', include: ['packages/*/src/**/*.test.ts', 'test/**/*.test.ts'], exclude: APART.map(testsOf) },
      ...APART.map((name) => ({ name, include: [testsOf(name)] })),
    ].map((test) => ({ extends: true, test })),
  },
});
