// A party's script without Python. Training moves every float by the party's number, which its --data gives as
// NUMBER:ROWS. Arguments such as `crash@2` name what goes wrong and in which round; `once=FILE` makes that happen once.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, existsSync, writeFileSync, writeSync } from 'node:fs';
import { connect } from 'node:net';

const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  int64: BigInt64Array,
  int32: Int32Array,
  uint8: Uint8Array,
};
const words = process.argv.slice(2);
const setting = (key) => words.find((word) => word.startsWith(`${key}=`))?.slice(key.length + 1);
const note = (line) => setting('notes') && appendFileSync(setting('notes'), `${JSON.stringify(line)}\n`);
const forEver = () => new Promise(() => setInterval(() => undefined, 1000));

function does(fault, round) {
  if (!words.includes(`${fault}@${round}`)) return false;
  const marker = setting('once');
  if (marker && existsSync(marker)) return false;
  if (marker) writeFileSync(marker, '');
  console.error(`the secret of patient 4711, before ${fault}`);
  return true;
}

if (words.includes('stubborn')) {
  process.on('SIGTERM', () => undefined);
  const child = spawn(process.execPath, ['-e', 'setInterval(() => {}, 1000)'], { stdio: 'inherit' });
  note({ pids: [process.pid, child.pid] });
}
if (does('crash', 0)) process.exit(3);

const socket = connect(process.env.ENTENTE_SOCKET).on('error', () => undefined);
const chunks = socket[Symbol.asyncIterator]();
let held = Buffer.alloc(0);

async function read(length) {
  while (held.length < length) held = Buffer.concat([held, (await chunks.next()).value ?? process.exit(9)]);
  const bytes = Uint8Array.from(held.subarray(0, length));
  held = held.subarray(length);
  return Buffer.from(bytes.buffer);
}

const receive = async () => JSON.parse(await read((await read(4)).readUInt32LE()));

async function tensorsOf(specs = []) {
  const tensors = [];
  for (const spec of specs) {
    const Array = ARRAYS[spec.dtype];
    const bytes = await read(spec.shape.reduce((a, b) => a * b, Array.BYTES_PER_ELEMENT));
    tensors.push({ ...spec, data: new Array(bytes.buffer) });
  }
  return tensors;
}

function send({ weights = [], state = [], ...rest }) {
  const specs = (list) => list.map(({ name, dtype, shape }) => ({ name, dtype, shape }));
  const json = Buffer.from(JSON.stringify({ ...rest, weights: specs(weights), state: specs(state) }));
  socket.write(new Uint8Array(Uint32Array.of(json.length).buffer));
  socket.write(json);
  for (const { data } of [...weights, ...state]) socket.write(new Uint8Array(data.buffer));
}

send({ type: 'hello', protocol: 1 });
const party = await receive();
const [step, rows] = party.data.split(':').map(Number);
// Like a state_dict, it changes as it is trained.
let model = [{ name: 'w', dtype: 'float32', shape: [2], data: Float32Array.of(Math.random(), step) }];

for (let task = await receive(); task.type === 'task'; task = await receive()) {
  const { id, kind, round } = task;
  const [frozen, weights] = [await tensorsOf(task.frozen), await tensorsOf(task.weights), await tensorsOf(task.state)];
  const first = Object.fromEntries(weights.map(({ name, data }) => [name, Number(data[0])]));
  note({ ...task, party: party.name, config: party.config, frozen: frozen.map(({ name }) => name), weights: first });
  if (kind === 'initial') {
    send({ type: 'reply', id, weights: words.includes('bare') ? [] : model });
  } else if (kind === 'validate') {
    const measures = { dice: step / 10 - Math.abs(round - 2), [`only ${party.name}`]: 1 };
    send({ type: 'reply', id, rows, loss: words.includes('lossless') ? undefined : step * round, measures });
  } else await train(task, weights);
}
note({ ended: party.name });
socket.end();

async function train({ id, round, values, lr_factor: factor }, weights) {
  if (does('crash', round)) process.exit(3);
  if (does('hang', round)) await forEver();
  // As a trainer that stops early on SIGTERM, it returns what it has so far.
  if (does('yield', round)) {
    await once(process, 'SIGTERM');
    return send({ type: 'reply', id, rows, loss: step, weights });
  }
  if (does('flood', round)) for (let i = 0; i < 2000; i++) console.log(`${i} ${'x'.repeat(i % 100 ? 50 : 1e6)}`);
  // Its momentum is in its state, so a round that starts from the wrong state shows in the weights.
  const speed = step + (party.config.momentum ?? 0) * (values.speed ?? 0);
  for (const { data, dtype } of weights)
    data.forEach((value, i) => (data[i] = dtype === 'int64' ? value + BigInt(step) : value + speed * factor));
  if (does('nan', round)) weights.at(-1).data[0] = NaN;
  if (does('own-nan', round)) weights[0].data[0] = NaN;
  if (does('name', round)) weights.at(-1).name = 'stray';
  if (does('shape', round)) weights.at(-1).shape = [1, ...weights.at(-1).shape];
  const reply = {
    type: 'reply',
    id,
    rows,
    loss: words.includes('lossless') ? undefined : step,
    weights: weights.toReversed(),
    values: words.includes('stateless') ? {} : { speed },
  };
  if (does('noise', round)) return writeSync(socket._handle.fd, '\x05\0\0\0hello');
  send(reply);
  model = weights;
  if (does('leave', round)) socket.end(() => process.exit(0));
  if (does('twice', round)) send(reply);
}
