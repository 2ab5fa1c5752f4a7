import { readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readSafetensors, writeSafetensors } from './safetensors.js';
import { bytesOf, bytesPerValue, floatTensor, sizeOf, specsOf } from './tensor.js';
import { damaged, resultOrClearError } from './testing/damage.js';
import { anyTensors, fileWith } from './testing/samples.js';

const FROM_PYTORCH = fileURLToPath(new URL('fixtures/types.safetensors', import.meta.url));

function fileOf(index, data = Buffer.alloc(0)) {
  const header = Buffer.from(JSON.stringify(index));
  return fileWith(Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(header.length)).buffer), header, data]));
}

test("reads every type in PyTorch's file", async () => {
  const tensors = await readSafetensors(FROM_PYTORCH);
  for (const name of ['float64', 'float32', 'float16', 'bfloat16']) {
    expect(tensors.get(name), name).toEqual(floatTensor([0, -1.5, 0.15625, 2 ** -24, 57344, Infinity], [2, 3]));
  }
  const integers = {
    int64: [-(2n ** 63n), 2n ** 63n - 1n],
    int32: [-(2 ** 31), 2 ** 31 - 1],
    int16: [-32768, 32767],
    int8: [-128, 127],
    uint32: [0n, 2n ** 32n - 1n],
    uint16: [0, 65535],
    uint8: [0, 255],
    bool: [1, 0],
    scalar: [3n],
    empty: [],
  };
  for (const [name, values] of Object.entries(integers)) expect([...tensors.get(name).data], name).toEqual(values);
});

test('converts a tensor that is larger than one piece', async () => {
  const values = new Float64Array(1_100_000).map((_, i) => i);
  const index = { w: { dtype: 'F64', shape: [values.length], data_offsets: [0, values.byteLength] } };
  const { data } = (await readSafetensors(fileOf(index, Buffer.from(values.buffer)))).get('w');
  expect([data.length, data.findIndex((value, i) => value !== i)]).toEqual([values.length, -1]);
});

test('what is written comes back bit for bit, in order, and lies aligned', async () => {
  const path = fileWith('');
  const property = fc.asyncProperty(anyTensors(['float32', 'int32', 'int64', 'uint8']), async (tensors) => {
    await writeSafetensors(path, tensors, { note: 'é' });
    const read = await readSafetensors(path);
    expect(specsOf(read)).toEqual(specsOf(tensors));
    expect([...read.values()].map(bytesOf)).toEqual([...tensors.values()].map(bytesOf));
    const file = readFileSync(path);
    const dataStart = 8 + file.readUInt32LE(0);
    const index = JSON.parse(file.toString('utf8', 8, dataStart));
    expect(index.__metadata__).toEqual({ note: 'é' });
    for (const [name, { dtype }] of tensors)
      expect((dataStart + index[name].data_offsets[0]) % bytesPerValue(dtype)).toBe(0);
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

const entry = (changes) => ({ dtype: 'F32', shape: [2], data_offsets: [0, 8], ...changes });

test.each([
  ['a huge shape', { w: entry({ shape: [2 ** 40] }) }, /offsets of the tensor "w"/],
  ['huge offsets', { w: entry({ shape: [2 ** 40], data_offsets: [0, 2 ** 42] }) }, /ends too early/],
  ['shared bytes', { v: entry(), w: entry() }, /offsets of the tensor "w"/],
  ['spare bytes', {}, /longer than its header says/],
  ['a negative length', { w: entry({ shape: [-2, -1] }) }, /"w" has no proper type/],
  ['an 8-bit float', { w: entry({ dtype: 'F8_E4M3' }) }, /"w" has the type "F8_E4M3". Save it as one of F32/],
])('refuses %s', async (_, index, message) => {
  await expect(readSafetensors(fileOf(index, Buffer.alloc(8)))).rejects.toThrow(message);
});

test("recognises torch.save's archives", async () => {
  await expect(readSafetensors(fileWith('PK\x03\x04 and so on'))).rejects.toThrow(/is a PyTorch file.*save_file/);
});

// The format has no checksum, so a changed number cannot be noticed.
test('a damaged file gives a clear error, or whole tensors no larger than the file allows', async () => {
  const path = fileWith('');
  const property = fc.asyncProperty(damaged(readFileSync(FROM_PYTORCH)), async (bytes) => {
    writeFileSync(path, bytes);
    for (const { shape, data } of (await resultOrClearError(readSafetensors(path), path))?.values() ?? []) {
      expect(data.length).toBe(sizeOf(shape));
      expect(data.length).toBeLessThan(bytes.length);
    }
  });
  await fc.assert(property, { seed: 2, numRuns: 500 });
});
