// node --expose-gc hand-over.js bare|entente BYTES TENSORS. Prints a trip's median time, and how far each side's peak memory grew.
import assert from 'node:assert';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { ScriptProcess } from '#workflows';
import { inScratch, median, PYTHON } from '../support.js';

const TRIPS = 5;
const ECHO = fileURLToPath(new URL('echo.py', import.meta.url));
const [side, bytes, tensors] = [process.argv[2], ...process.argv.slice(3).map(Number)];
const peakBytes = () => process.resourceUsage().maxRSS * 1024;

async function timed(trip) {
  const times = [];
  for (let round = 1; round <= TRIPS; round++) {
    const start = performance.now();
    await trip(round);
    times.push(performance.now() - start);
    // In a run, a round's work passes before the next trip, and the last reply is collected meanwhile.
    globalThis.gc();
    await setTimeout(100);
  }
  return median(times);
}

async function bare(folder) {
  const listener = createServer().listen(join(folder, 'socket'));
  spawn(PYTHON, [ECHO, join(folder, 'socket'), String(bytes)], { stdio: 'inherit' });
  const [socket] = await once(listener, 'connection');
  listener.close();
  const chunks = socket[Symbol.asyncIterator]();
  const model = Buffer.alloc(bytes, 1);
  const round = await timed(async () => {
    socket.write(model);
    for (let received = 0; received < bytes;) received += (await chunks.next()).value.length;
  });
  socket.destroy();
  return { round };
}

async function entente() {
  const { signal } = new AbortController();
  const log = { info: console.error, warn: console.error };
  const welcome = { name: 'party', data: '', validate: null, config: {}, rounds: TRIPS };
  Object.assign(process.env, { PYTHON, ECHO });
  const script = await ScriptProcess.start({ command: '"$PYTHON" "$ECHO"', welcome, timeout: 60, log }, signal);
  const before = peakBytes();
  const length = bytes / 4 / tensors;
  const tensorOf = (value) => ({ dtype: 'float32', shape: [length], data: new Float32Array(length).fill(value) });
  const weights = new Map(Array.from({ length: tensors }, (_, i) => [`w${i}`, tensorOf(i + 1)]));
  let scriptBytes;
  const round = await timed(async (round) => {
    const reply = await script.perform({ kind: 'train', round, seed: 0, weights }, signal);
    assert.equal(reply.weights.get(`w${tensors - 1}`).data.at(-1), tensors);
    scriptBytes = reply.measures.grown;
  });
  await script.finish();
  return { round, scriptBytes, clientBytes: peakBytes() - before };
}

console.log(JSON.stringify(await (side === 'bare' ? inScratch(bare) : entente())));
