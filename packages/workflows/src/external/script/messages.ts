import { z } from 'zod';
import {
  bytesIn,
  formatShape,
  isRecord,
  listOf,
  quote,
  specsOf,
  type ExtraData,
  type JsonObject,
  type Measures,
  type Tensors,
  type TensorSpec,
} from '#core';
import { tensorSpecs } from '#protocol';
import { measuresFault } from '#server';
import { MOST_ROWS } from '../../training/server/updates/round-updates.js';

export const SCRIPT_PROTOCOL = 1;

/** Room for an optimizer's state and more, as a multiple of the model and in bytes beyond that. */
const [STATE_FACTOR, STATE_MARGIN_BYTES] = [8, 256 << 20];

/** What a script is told of its party. */
export interface Welcome {
  readonly name: string;
  readonly data: string;
  readonly validate: string | null;
  readonly config: JsonObject;
  readonly rounds: number;
}

export interface ScriptTask {
  readonly kind: 'train' | 'validate' | 'initial';
  readonly round: number;
  readonly seed: number;
  readonly lrFactor?: number;
  readonly dryRun?: boolean;
  /** A process gets the same map only once. */
  readonly frozen?: Tensors;
  readonly weights?: Tensors;
  /** What the script's last counted round left. */
  readonly state?: ExtraData;
}

export interface ScriptReply {
  readonly rows: number;
  /** NaN stands for any number that is not finite, here and in the measures. */
  readonly loss: number | undefined;
  readonly measures: Measures;
  readonly weights: Tensors;
  readonly state: ExtraData;
}

// JSON has no NaN.
const anyNumber = z
  .number()
  .nullable()
  .transform((value) => value ?? NaN);

const reply = z.object({
  type: z.literal('reply'),
  id: z.int(),
  rows: z.int().min(0).max(MOST_ROWS).optional(),
  loss: anyNumber.optional(),
  measures: z.record(z.string(), anyNumber).default({}),
  weights: tensorSpecs.default([]),
  state: tensorSpecs.default([]),
  values: z.custom<JsonObject>(isRecord).default({}),
});
export type ReplyHeader = z.output<typeof reply>;

export const scriptMessage = z.discriminatedUnion('type', [
  z.object({ type: z.literal('hello'), protocol: z.int() }),
  z.object({ type: z.literal('fault'), message: z.string() }),
  reply,
]);

/** What is wrong with a reply, as the end of a sentence about the script. It is asked before space is made for tensors. */
export function replyFault({ kind, weights = new Map() }: ScriptTask, given: ReplyHeader): string | undefined {
  const { rows, loss, measures } = given;
  if (kind === 'initial') {
    const wide = given.weights.find(({ dtype }) => dtype === 'float64');
    return wide && `gave ${quote(wide.name)} as float64. Give float32`;
  }
  const reserved = ['rows', 'loss', 'train_loss'].find((name) => Object.hasOwn(measures, name));
  if (reserved !== undefined)
    return `named a measure ${quote(reserved)}. Give it as reply's own argument, or rename it`;
  const tooMany = measuresFault(Object.fromEntries(Object.keys(measures).map((name) => [name, 0])));
  if (tooMany !== undefined) return `gave measures that the server would refuse: ${tooMany}`;
  if (kind === 'validate') {
    if (rows === undefined) return 'validated without giving rows';
    if (given.weights.length + given.state.length > 0) return 'sent tensors with a validation';
    return rows > 0 && loss === undefined && Object.keys(measures).length === 0
      ? 'validated without giving a loss or measures'
      : undefined;
  }
  if (!rows) return 'trained without giving rows, or on none';
  const room = STATE_FACTOR * bytesIn(specsOf(weights)) + STATE_MARGIN_BYTES;
  if (bytesIn(given.state) > room) return `gave a state of more than ${STATE_FACTOR} times the model. Keep less in it`;
  return weightsFault(weights, given.weights);
}

function weightsFault(expected: Tensors, given: readonly TensorSpec[]): string | undefined {
  const names = new Set(given.map(({ name }) => name));
  const missing = [...expected.keys()].filter((name) => !names.has(name)).map(quote);
  const unknown = [...names].filter((name) => !expected.has(name)).map(quote);
  const faults = [
    ...(missing.length > 0 ? [`without ${listOf(missing, 5)}`] : []),
    ...(unknown.length > 0 ? [`with ${listOf(unknown, 5)}, which the model lacks`] : []),
  ];
  if (faults.length > 0) return `returned weights ${faults.join(', and ')}. Return the names in task.weights`;
  const describe = ({ dtype, shape }: Pick<TensorSpec, 'dtype' | 'shape'>): string => `${dtype} ${formatShape(shape)}`;
  const odd = given.find((spec) => describe(spec) !== describe(expected.get(spec.name)!));
  return (
    odd && `returned ${quote(odd.name)} as ${describe(odd)}, where the model has ${describe(expected.get(odd.name)!)}`
  );
}
