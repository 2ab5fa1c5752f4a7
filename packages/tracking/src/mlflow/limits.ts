// What MLflow accepts, from its utils/validation.py.
import { isRecord, jsonDigest } from '#core';

const KEY_LENGTH = 250;
const PARAM_LENGTH = 6000;
const TAG_LENGTH = 8000;
const BATCH = { params: 100, tags: 100, all: 1000, bytes: 900_000 };

export interface Pair {
  readonly key: string;
  readonly value: string;
}

export interface Metric {
  readonly key: string;
  readonly value: number;
  readonly step: number;
  readonly timestamp: number;
}

export interface Batch {
  readonly params: Pair[];
  readonly metrics: Metric[];
  readonly tags: Pair[];
}

/** A name that has to be changed gets a digest of the original, so that two never become one. */
export function keyFor(name: string): string {
  // No colon, which a server on Windows refuses, and no letter from the planes that an older Python may not know.
  const plain = name
    .replace(/[^\p{L}\p{N}_.\-/ ]|[\u{10000}-\u{10ffff}]/gu, '_')
    .split('/')
    .map((part) => (['', '.', '..'].includes(part) ? '_' : part))
    .join('/')
    .replace(/^\.\./, '_');
  if (plain === name && name.length <= KEY_LENGTH) return name;
  return `${plain.slice(0, KEY_LENGTH - 9)}-${jsonDigest(name).slice(0, 8)}`;
}

export function tagFor(name: string, value: string): Pair {
  return { key: keyFor(name), value: storable(value, TAG_LENGTH) };
}

/** Every setting by its dotted path. A list of plain values stays one parameter. */
export function paramsOf(job: object): Pair[] {
  const params = new Map<string, string>();
  const add = (path: string, value: unknown): void => {
    if (isRecord(value) || (Array.isArray(value) && value.some(isRecord))) {
      for (const [key, inner] of Object.entries(value)) add(`${path}.${key}`, inner);
    } else if (value !== undefined) {
      params.set(keyFor(path), storable(typeof value === 'string' ? value : JSON.stringify(value), PARAM_LENGTH));
    }
  };
  for (const [key, value] of Object.entries(job)) add(key, value);
  return Array.from(params, ([key, value]) => ({ key, value }));
}

/** Databases refuse a NUL, and half of a surrogate pair. */
function storable(text: string, length: number): string {
  const cut = text.length > length ? `${text.slice(0, length - 1)}…` : text;
  return cut.replace(/[\0\p{Surrogate}]/gu, '\ufffd');
}

/** Requests within the limits. Tags come last, so that one can vouch for all that came before it. */
export function batchesOf({ params = [], metrics = [], tags = [] }: Partial<Batch>): Batch[] {
  const batches: Batch[] = [];
  let [count, bytes] = [Infinity, 0];
  const batchFor = (item: Pair | Metric, isFull: (batch: Batch) => boolean): Batch => {
    const size = Buffer.byteLength(JSON.stringify(item)) + 1;
    if (count >= BATCH.all || bytes + size > BATCH.bytes || isFull(batches.at(-1)!)) {
      batches.push({ params: [], metrics: [], tags: [] });
      [count, bytes] = [0, 0];
    }
    [count, bytes] = [count + 1, bytes + size];
    return batches.at(-1)!;
  };
  for (const param of params) batchFor(param, (batch) => batch.params.length >= BATCH.params).params.push(param);
  for (const metric of metrics) batchFor(metric, () => false).metrics.push(metric);
  for (const tag of tags) batchFor(tag, (batch) => batch.tags.length >= BATCH.tags).tags.push(tag);
  return batches;
}
