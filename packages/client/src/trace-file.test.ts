import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { SILENT } from '#core';
import { scratch } from '../../../test/support/scratch.js';
import { TraceFile } from './trace-file.js';

test('a profile replaces an earlier profile, and no other file', () => {
  const path = join(scratch(), 'trace.json');
  const earlier = new TraceFile(path, SILENT);
  earlier.of('north').add({ lane: 'main', name: 'step', began: 0, ended: 1 });
  earlier.close();
  new TraceFile(path, SILENT).close();
  expect(JSON.parse(readFileSync(path, 'utf8')).traceEvents).toEqual([]);

  writeFileSync(path, 'x,y\n1,2\n');
  expect(() => new TraceFile(path, SILENT)).toThrow(/already exists, and is not a profile/);
  expect(readFileSync(path, 'utf8')).toBe('x,y\n1,2\n');
});
