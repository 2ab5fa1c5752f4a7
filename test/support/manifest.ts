import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { expect } from 'vitest';

const TEXT_FILES = ['train_log', 'history'];
const JSON_FILES = ['config', 'label_dict', 'diagnostics'];

/**
 * Reads a run folder as another program would, with nothing of Entente's, and throws if the manifest is in a bad state.
 * It is for runs whose strategy keeps no tensors, so that a checkpoint's last bytes are the weights'.
 */
export function checkedManifest(out) {
  const manifest = JSON.parse(readFileSync(join(out, 'train_result.json'), 'utf8'));
  const read = (path) => {
    expect(isAbsolute(path) || path.includes('..'), path).toBe(false);
    return readFileSync(join(out, path));
  };
  const { status, done_flag: done, models } = manifest;
  for (const key of TEXT_FILES) read(manifest[key]);
  for (const key of JSON_FILES) if (manifest[key] !== null) JSON.parse(read(manifest[key]));
  if (manifest.report !== null) expect(read(manifest.report).toString().trimEnd()).toMatch(/<\/html>$/);
  expect([done, 'end_time' in manifest]).toEqual([status !== 'running', done]);

  for (const [key, entry] of Object.entries(models)) {
    const weights = tensorsOf(read(entry.checkpoint), entry.checkpoint);
    if (entry.ema) tensorsOf(read(entry.ema), entry.ema);
    expect(entry.export, key).toBeOneOf(done ? ['ready'] : ['ready', 'pending']);
    if (entry.export === 'pending') {
      expect([entry.onnx, entry.inference_config]).toEqual([null, null]);
      continue;
    }
    expect(JSON.parse(read(entry.inference_config)).inputs).not.toHaveLength(0);
    // The last tensor ends both files, so this shows the export to be whole and of this very model.
    expect(read(entry.onnx).subarray(-4).equals(weights.subarray(-4)), entry.onnx).toBe(true);
  }

  const last = Object.entries(models).filter(([key]) => key.startsWith('last_'));
  expect(last.map(([key, { round }]) => [key, round])).toEqual(
    last.map((_, age) => [`last_${age + 1}`, models.last_1.round - age]),
  );
  if (last.length > 0) {
    expect(manifest.label_dict).not.toBeNull();
    const sign = manifest.best_by.direction === 'lower' ? 1 : -1;
    for (const [, { score }] of last)
      if (score !== null) expect(sign * score).toBeGreaterThanOrEqual(sign * models.best.score);
  }
  return manifest;
}

/** The tensors' bytes, once the checksum holds. */
function tensorsOf(file, name) {
  const front = 16 + file.readUInt32LE(12);
  const tensors = file.subarray(front, -32);
  const checksum = createHash('sha256').update(tensors).update(file.subarray(0, front)).digest();
  expect(checksum.equals(file.subarray(-32)), `the checksum of ${name}`).toBe(true);
  return tensors;
}

/** Every model file that a manifest names. */
export function modelFiles({ models }) {
  const paths = Object.values(models).flatMap(({ checkpoint, onnx, ema }) => [checkpoint, onnx, ema]);
  return [...new Set(paths.filter(Boolean))].sort();
}
