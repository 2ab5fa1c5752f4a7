import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratch } from '../../../../test/support/scratch.js';
import { readSafetensors } from '../../../core/src/safetensors.js';
import { openModel } from './open-model.js';

const zip = (firstEntry) => `PK\x03\x04${'\x01'.repeat(26)}${firstEntry}`;

function fileOf(name, start) {
  const path = join(scratch(), name);
  writeFileSync(path, start.padEnd(100, '\x01'), 'latin1');
  return path;
}

test.each([
  ['model.pt', zip('model/data.pkl'), /a PyTorch file.*save_file\(model\.state_dict\(\).*initial_weights/],
  ['pytorch_model.bin', zip('archive/data.pkl'), /a PyTorch file/],
  ['renamed.safetensors', zip('archive/data.pkl'), /a PyTorch file/],
  ['old.pth', '\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.', /a PyTorch file/],
  ['last.ckpt', 'anything', /a PyTorch file/],
  ['model', '\x80\x04\x95\x30\0\0\0\0\0\0\0', /a Python pickle.*save_file/],
  ['model.h5', '\x89HDF\r\n\x1a\n', /a Keras, TensorFlow or HDF5 file.*safetensors\.numpy\.save_file/],
  ['model.keras', zip('metadata.json'), /a Keras/],
  ['weights.npz', zip('arr_0.npy'), /a NumPy file/],
  ['model.onnx', '\x08\x08\x12\x07pytorch', /an ONNX file.*save_file/],
  ['model.safetensors', 'version https://git-lfs.github.com/spec/v1\n', /Git LFS pointer/],
])('%s is called what it is, as weights and as a model', async (name, start, message) => {
  const path = fileOf(name, start);
  for (const read of [openModel, readSafetensors]) {
    await expect(read(path)).rejects.toMatchObject({ code: 'model', message: expect.stringMatching(message) });
    await expect(read(path)).rejects.not.toThrow('damaged');
  }
});

test('damaged files of our own formats are still called damaged', async () => {
  // The length 640 begins as a pickle does.
  await expect(readSafetensors(fileOf('cut.safetensors', '\x80\x02\0\0\0\0\0\0{'))).rejects.toThrow('is damaged');
  await expect(openModel(fileOf('renamed.ckpt', 'ENTENTEC'))).rejects.toThrow('is damaged');
});
