// A data set as a plugin: one folder for each class, holding WAV files of 16-bit mono sound.
import { createHash } from 'node:crypto';
import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { EntenteError } from 'entente/core';
import { defineDataset, ReadAhead, shareRows } from 'entente/trainers';

const HEADER_BYTES = 44;

async function readSound(path) {
  const bytes = await readFile(path);
  const isPlain =
    bytes.toString('latin1', 36, 40) === 'data' && bytes.readUInt16LE(22) === 1 && bytes.readUInt16LE(34) === 16;
  if (!isPlain)
    throw new EntenteError('data', `${path} is no plain WAV file of 16-bit mono sound. Convert or remove it.`);
  const length = (bytes.length - HEADER_BYTES) >> 1;
  return Float32Array.from({ length }, (_, i) => bytes.readInt16LE(HEADER_BYTES + 2 * i) / 32768);
}

export default defineDataset({
  name: 'recordings',
  version: '1',
  settings: z.strictObject({
    // How many samples the net gets. Longer recordings are cut, and shorter ones padded with silence.
    length: z.int().min(1),
    // In training, a recording starts up to so many samples late.
    shift: z.int().min(0).default(0),
    classes: z.array(z.string()).optional(),
  }),

  async open({ path, settings: { length, shift }, purpose, share }) {
    const labelOf = (name) => name.split(/[/\\]/)[0];
    const all = (await readdir(path, { recursive: true })).filter((name) => /\.wav$/i.test(name)).sort();
    if (all.length === 0) throw new EntenteError('data', `${path} holds no WAV file. Check the path.`);
    // `entente simulate --data` deals one folder to all parties.
    const folders = [...new Set(all.map(labelOf))];
    const classOfEach = all.map((name) => folders.indexOf(labelOf(name)));
    const names = share ? Array.from(shareRows(share, all.length, classOfEach), (row) => all[row]) : all;
    const labelled = purpose !== 'predict';

    return {
      rows: names.length,
      labelled,
      // All that the server is told. From every party's, it makes the schema.
      description: {
        columns: [],
        rowShape: [1, length],
        label: 'label',
        classes: [...new Set(names.map(labelOf))],
        labelShape: [],
      },
      async fingerprint() {
        const hash = createHash('sha256');
        for (const name of names) hash.update(`${name} ${(await stat(join(path, name))).size}\n`);
        return hash.digest('hex');
      },
      // There are no columns to standardise, or to keep beside a prediction.
      moments: () => new Float64Array(0),
      kept(column) {
        throw new EntenteError('usage', `Recordings have no column ${column}. Leave out --keep.`);
      },
      ids: () => names,

      encode({ classes }) {
        const labels = names.map((name) => classes.indexOf(labelOf(name)));
        if (labelled && labels.includes(-1)) {
          throw new EntenteError(
            'data',
            `${names[labels.indexOf(-1)]} is in no folder of the classes ${classes.join(', ')}. Move it.`,
          );
        }
        const ahead = new ReadAhead((row) => readSound(join(path, names[row])), length + shift);
        return {
          rows: names.length,
          expect: (positions) => ahead.expect(positions),
          async read(positions, augment) {
            const x = new Float32Array(positions.length * length);
            (await ahead.take(positions)).forEach((sound, i) => {
              // Drawn from the row's own generator, the shift is the same after a restart.
              const start = augment?.derive(positions[i]).below(shift + 1) ?? 0;
              x.set(sound.subarray(start, start + length), i * length);
            });
            const y = Int32Array.from(positions, (row) => labels[row]);
            return {
              x: { dtype: 'float32', shape: [positions.length, 1, length], data: x },
              y: labelled ? { dtype: 'int32', shape: [positions.length], data: y } : undefined,
            };
          },
        };
      },
    };
  },

  preprocessing: ({ settings: { length } }) => ({
    samples: length,
    padding: 0,
    values: '16-bit samples divided by 32768',
  }),
});
