import crc32c from 'crc-32/crc32c.js';
import protobuf from 'protobufjs/minimal.js';
import type { Histogram, TrackedPoint } from '../tracker.js';

// An event file is a row of records: a length (uint64), its checksum, an `Event` message, and that one's checksum.
const HEAD_BYTES = 12;
const TAIL_BYTES = 4;

// Protobuf keys, from TensorBoard's event.proto, summary.proto and histogram.proto.
const key = (field: number, wireType: number): number => (field << 3) | wireType;
const [VARINT, FIXED64, BYTES, FIXED32] = [0, 1, 2, 5];
const EVENT = {
  wallTime: key(1, FIXED64),
  step: key(2, VARINT),
  fileVersion: key(3, BYTES),
  summary: key(5, BYTES),
  sessionLog: key(7, BYTES),
};
const SESSION_STATUS = key(1, VARINT);
const SESSION_START = 1;
const SUMMARY_VALUE = key(1, BYTES);
const VALUE = { tag: key(1, BYTES), simpleValue: key(2, FIXED32), histogram: key(5, BYTES) };
const HISTOGRAM = { limits: key(6, BYTES), counts: key(7, BYTES) };

/** What every file starts with. */
export function versionRecord(time: number): Buffer {
  return record(event(time, 0).uint32(EVENT.fileVersion).string('brain.Event:2'));
}

/** Makes a TensorBoard that is already running forget what it has read of the run. */
export function restartRecord(time: number): Buffer {
  return record(event(time, 0).uint32(EVENT.sessionLog).fork().uint32(SESSION_STATUS).int32(SESSION_START).ldelim());
}

export function pointRecord({ step, time, measures, histograms = {} }: TrackedPoint): Buffer {
  const writer = event(time, step).uint32(EVENT.summary).fork();
  const value = (tag: string): protobuf.Writer => writer.uint32(SUMMARY_VALUE).fork().uint32(VALUE.tag).string(tag);
  for (const [name, measure] of Object.entries(measures)) value(name).uint32(VALUE.simpleValue).float(measure).ldelim();
  for (const [name, histogram] of Object.entries(histograms)) {
    writeHistogram(value(`weights/${name}`).uint32(VALUE.histogram).fork(), histogram);
    writer.ldelim().ldelim();
  }
  return record(writer.ldelim());
}

/** How many whole and undamaged records a file starts with, and where they end. */
export function soundRecords(file: Buffer): { count: number; bytes: number } {
  let [count, bytes] = [0, 0];
  while (bytes + HEAD_BYTES <= file.length) {
    if (checksum(file.subarray(bytes, bytes + 8)) !== file.readUInt32LE(bytes + 8)) break;
    const end = bytes + HEAD_BYTES + file.readUInt32LE(bytes);
    if (end + TAIL_BYTES > file.length) break;
    if (checksum(file.subarray(bytes + HEAD_BYTES, end)) !== file.readUInt32LE(end)) break;
    [count, bytes] = [count + 1, end + TAIL_BYTES];
  }
  return { count, bytes };
}

function event(time: number, step: number): protobuf.Writer {
  const writer = protobuf.Writer.create();
  writer.uint32(EVENT.wallTime).double(time / 1000);
  return writer.uint32(EVENT.step).int64(step);
}

function writeHistogram(writer: protobuf.Writer, { min, max, sum, squares, counts }: Histogram): void {
  const total = counts.reduce((all, count) => all + count, 0);
  [min, max, total, sum, squares].forEach((value, index) => writer.uint32(key(index + 1, FIXED64)).double(value));
  writer.uint32(HISTOGRAM.limits).fork();
  for (let bucket = 1; bucket < counts.length; bucket++) writer.double(min + ((max - min) * bucket) / counts.length);
  writer.double(max).ldelim().uint32(HISTOGRAM.counts).fork();
  for (const count of counts) writer.double(count);
  writer.ldelim();
}

function record(writer: protobuf.Writer): Buffer {
  const message = writer.finish();
  const bytes = Buffer.allocUnsafe(HEAD_BYTES + message.length + TAIL_BYTES);
  bytes.writeBigUInt64LE(BigInt(message.length));
  bytes.writeUInt32LE(checksum(bytes.subarray(0, 8)), 8);
  bytes.set(message, HEAD_BYTES);
  bytes.writeUInt32LE(checksum(message), HEAD_BYTES + message.length);
  return bytes;
}

/** CRC-32C, rotated and shifted as TensorFlow's records have it. */
function checksum(bytes: Uint8Array): number {
  const crc = crc32c.buf(bytes);
  return (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0;
}
