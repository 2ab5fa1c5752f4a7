// Node pays for all that a start loads, so the build keeps apart what is not needed together.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from './support/command.js';

/** The libraries and the source files that a built file loads before it runs. */
function loadedBy(entry: string): string[] {
  const [files, loaded] = [new Set([join(ROOT, 'dist', entry)]), new Set<string>()];
  for (const file of files) {
    const text = readFileSync(file, 'utf8');
    for (const [, source] of text.matchAll(/^\/\/ (packages\/\S+)$/gm)) loaded.add(source);
    for (const [, name] of text.matchAll(/^(?:import|import .* from|\} from) "(.+)";$/gm)) {
      if (name.startsWith('.')) files.add(join(dirname(file), name));
      else loaded.add(name);
    }
  }
  return [...loaded];
}

test.each([
  ['cli/src/main.js', 'commander', /^packages\/(?!cli)|^zod$/],
  [
    'library/src/core.js',
    'packages/core/src/telemetry.ts',
    /^packages\/(data|server|client|workflows)|\/layers\/|winston|grpc/,
  ],
  [
    'library/src/trainers.js',
    'packages/core/src/telemetry.ts',
    /^packages\/(server|client|workflows)|winston|grpc|onnxruntime/,
  ],
  ['engine/src/runtime/thread-main.js', 'onnxruntime-node', /^zod$/],
])('%s loads %s, and nothing of %s', (entry, needed, needless) => {
  const loaded = loadedBy(entry);
  expect(loaded).toContain(needed);
  expect(loaded.filter((name) => needless.test(name))).toEqual([]);
});
