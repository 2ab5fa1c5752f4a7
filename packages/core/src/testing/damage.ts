import fc from 'fast-check';
import { expect } from 'vitest';
import { EntenteError } from '../errors.js';

const edit = fc.record({
  kind: fc.constantFrom('flip', 'overwrite', 'insert', 'remove', 'repeat', 'cut'),
  place: fc.noBias(fc.nat()),
  bytes: fc.oneof(
    fc.uint8Array({ minLength: 1, maxLength: 8 }),
    fc
      .constantFrom('\xff\xff\xff\xff', '\xff\xff\xff\x7f', '\0', '9999999999', '-', '1e999', ...'[]{}:,"&*!\n\t')
      .map((text) => Buffer.from(text, 'latin1')),
  ),
});

function apply(file, { kind, place, bytes }) {
  const at = place % Math.max(file.length, 1);
  const [before, after, rest] = [file.subarray(0, at), file.subarray(at), file.subarray(at + bytes.length)];
  const parts = {
    flip: [before, Buffer.of(after[0] ^ (1 << (bytes[0] % 8))), after.subarray(1)],
    overwrite: [before, bytes, rest],
    insert: [before, bytes, after],
    remove: [before, rest],
    repeat: [before, after.subarray(0, bytes[0]), after],
    cut: [before],
  };
  return Buffer.concat(parts[kind]);
}

/** `file` with one to three faults of the kinds that disks, transfers and editors make. */
export const damaged = (file) =>
  fc.array(edit, { minLength: 1, maxLength: 3 }).map((edits) => edits.reduce(apply, file));

/** What reading gave, or undefined after checking that it failed as wrong input, in one line that names the file. */
export async function resultOrClearError(reading, path) {
  try {
    return await reading;
  } catch (error) {
    if (!(error instanceof EntenteError)) throw error;
    expect(error.exitCode).toBe(2);
    expect(error.message).toContain(path);
    expect(error.message).not.toMatch(/\p{Cc}/u);
    return undefined;
  }
}
