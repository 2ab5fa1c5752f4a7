// Writes made-up recordings: noisy tones, low and high. Usage: node examples/recordings/make-tones.js FOLDER
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Random } from 'entente/core';

const [RATE, SAMPLES] = [8000, 320];
const HERTZ = { low: [200, 500], high: [900, 1500] };

function wav(sound) {
  const bytes = Buffer.alloc(44 + 2 * sound.length);
  bytes.write('RIFF....WAVEfmt ....................data');
  // The sizes, and then plain samples of one channel and 16 bits.
  const words = {
    4: bytes.length - 8,
    16: 16,
    20: 1 + (1 << 16),
    24: RATE,
    28: 2 * RATE,
    32: 2 + (16 << 16),
    40: 2 * sound.length,
  };
  for (const [at, word] of Object.entries(words)) bytes.writeUInt32LE(word, Number(at));
  sound.forEach((value, i) => bytes.writeInt16LE(Math.round(32767 * value), 44 + 2 * i));
  return bytes;
}

const random = new Random('tones');
for (const [part, count] of Object.entries({ train: 48, test: 16 })) {
  for (const [label, range] of Object.entries(HERTZ)) {
    const folder = join(process.argv[2] ?? 'tones', part, label);
    mkdirSync(folder, { recursive: true });
    for (let i = 0; i < count; i++) {
      const step = (2 * Math.PI * random.uniform(...range)) / RATE;
      const sound = Array.from({ length: SAMPLES }, (_, at) => 0.6 * Math.sin(step * at) + random.uniform(-0.3, 0.3));
      writeFileSync(join(folder, `${i}.wav`), wav(sound));
    }
  }
}
