import { expect, test } from 'vitest';
import { SILENT } from '../../log.js';
import { fateConf } from '../../testing/fate-conf.js';
import { fileWith, recordingLogger } from '../../testing/samples.js';
import { readJob } from '../read.js';

const AS_FATE = { name: 'image', mode: 'rgb', class_order: 'text' };
const datasetOf = async (nn, log = SILENT) => (await readJob(fileWith(JSON.stringify(fateConf({ nn }))), log)).dataset;
const image = (param) => ({ dataset: { dataset_name: 'image', param } });

test.each([
  [{}, {}],
  [{ center_crop: false, center_crop_shape: [4, 6], return_label: true, float64: false, label_dtype: 'long' }, {}],
  [{ center_crop: true, center_crop_shape: [4, 6] }, { center_crop: [4, 6] }],
  [{ center_crop: true, center_crop_shape: [5] }, { center_crop: 5 }],
  [{ generate_id_from_file_name: false }, { generate_id_from_file_name: false }],
])('the image parameters %j carry over', async (param, expected) => {
  expect(await datasetOf(image(param))).toEqual({ ...AS_FATE, ...expected });
});

test('file_suffix leaves no picture out, as in FATE', async () => {
  const log = recordingLogger();
  expect(await datasetOf(image({ file_suffix: '.png' }), log)).toEqual(AS_FATE);
  expect(JSON.stringify(log.lines)).toMatch(/file_suffix is ignored/);
});

test('without a name, the parameters or a first convolution mean pictures', async () => {
  const convolution = { layer: 'Conv2d', in_channels: 3, out_channels: 2, kernel_size: 3 };
  expect(await datasetOf({ nn_define: { '0-0': convolution } })).toEqual(AS_FATE);
  expect(await datasetOf({ dataset: { param: { center_crop: false } } })).toEqual(AS_FATE);
  expect((await datasetOf({ dataset: { param: { label_dtype: 'long' } } })).name).toBe('table');
});

test.each([
  [{ center_crop: true }, /needs center_crop_shape/],
  [{ float64: true }, /float64: the net computes in float32/],
  [{ return_label: false }, /return_label: training needs the labels/],
  [{ resize: 3 }, /resize/],
])('%j is refused', (param, message) => expect(datasetOf(image(param))).rejects.toThrow(message));
