import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const packages = fileURLToPath(new URL('packages', import.meta.url));

export default defineConfig({
  resolve: {
    // Tests in this process run the source; the processes that they start run the build.
    alias: [
      { find: /^#(core|trainers|server|client)$/, replacement: `${packages}/$1/src/internal.ts` },
      { find: /^entente\/(core|trainers|server|client)$/, replacement: `${packages}/$1/src/index.ts` },
    ],
  },
  test: {
    include: ['packages/*/src/**/*.test.ts', 'test/**/*.test.ts'],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
  },
});
