import { z } from 'zod';
import { counted, formatShape, parseSettings, sizeOf, type Shape } from '#core';
import { dataError } from '../bytes.js';
import type { OpenRequest } from '../dataset.js';
import {
  acceptDifferencesSetting,
  declarationKeys,
  isStandardised,
  scaleSetting,
  spellClasses,
} from '../declarations.js';
import { gather } from '../gather.js';
import { MAX_MAGNITUDE } from '../limits.js';
import { shareRows } from '../partition.js';
import { withArrays, type ArrayPair } from './files.js';
import type { StoredArray } from './header.js';
import { readClassLabels, readLabelTexts, readValueLabels, type Labels } from './labels.js';
import { readNumbers, transposed, type Values } from './values.js';

const formatKeys = {
  x: z.string().optional().describe('The name of the inputs in an .npz: x by default.'),
  y: z.string().optional().describe('The name of the labels in an .npz: y by default.'),
  channels: z
    .enum(['first', 'last'])
    .optional()
    .describe(
      'Which axis of a saved row holds its channels. By default, byte rows of [height, width, at most 4] have them last.',
    ),
};

export const arraySettings = z
  .strictObject({
    ...formatKeys,
    shape: z
      .array(z.int().min(1))
      .min(1)
      .optional()
      .describe('The shape in which the net gets a row, such as [784] or [1, 28, 28].'),
    classes: declarationKeys.classes.transform((classes) => classes && spellClasses(classes)),
    scale: scaleSetting
      .default('none')
      .describe("standard scales each step along a row's first axis, and fills NaN with the mean."),
    positive: declarationKeys.positive,
    scaling: declarationKeys.scaling,
    accept_differences: acceptDifferencesSetting,
  })
  .refine(({ scale, scaling }) => !scaling || scale === 'standard', 'scaling needs scale: standard. Add that.');

export type ArraySettings = z.output<typeof arraySettings>;
export type ArrayRequest = OpenRequest<ArraySettings>;

/** A party's checked rows, before the federation has agreed on a schema. */
export interface RawArrays {
  readonly rows: number;
  readonly rowShape: Shape;
  readonly inputs: Values;
  readonly standardised: boolean;
  readonly labelled: boolean;
  /** Not read for `predict`, which gets `labelTexts`. */
  readonly labels: Labels | undefined;
  readonly labelTexts: readonly string[] | undefined;
  readonly notes: readonly string[];
}

/** Pictures have at most this many channels, and more pixels than that on a side. */
export const MOST_CHANNELS = 4;

export function readArrays(request: ArrayRequest): Promise<RawArrays> {
  const format = parseSettings(z.strictObject(formatKeys), request.format ?? {}, '--data-format', 'usage');
  const settings = { ...request.settings, ...format };
  const options = { x: settings.x ?? 'x', y: settings.y ?? 'y', needsLabels: request.purpose !== 'predict' };
  return withArrays(request.path, options, (pair) => readPair(pair, { ...request, settings }));
}

async function readPair({ x, y }: ArrayPair, request: ArrayRequest): Promise<RawArrays> {
  const { settings, share, purpose } = request;
  const allRows = x.shape[0]!;
  if (y && y.shape[0] !== allRows) {
    throw dataError(
      `${x.name} has ${counted(allRows, 'row')}, but ${y.name} has ${y.shape[0]!}. Give each row one label.`,
    );
  }
  const readLabels = request.labels === 'classes' ? readClassLabels : readValueLabels;
  const labels = y && purpose !== 'predict' ? await readLabels(y) : undefined;
  const texts = y && request.keep?.length ? await readLabelTexts(y) : undefined;
  const own = share && shareRows(share, allRows, labels?.classes && labels.values);
  const rows = own?.length ?? allRows;
  const standardised = isStandardised(request);

  const stored = await readNumbers(x, own);
  checkInputs(x, stored, { own, gapsAreFilled: standardised });
  const { inputs, rowShape, notes } = shaped(x, stored, settings);
  return {
    rows,
    rowShape,
    // Without scaling, the net's float32 is all the precision that is ever used.
    inputs: inputs instanceof Float64Array && !standardised ? new Float32Array(inputs) : inputs,
    standardised,
    labelled: y !== undefined,
    labels: labels && own ? { ...labels, values: gather(labels.values, sizeOf(labels.shape), own) } : labels,
    labelTexts: texts && own ? Array.from(own, (row) => texts[row]!) : texts,
    notes: y ? [...notes, `The labels come from ${y.name}.`] : notes,
  };
}

function checkInputs(
  { name, shape }: StoredArray,
  values: Values,
  { own, gapsAreFilled }: { own: Uint32Array | undefined; gapsAreFilled: boolean },
): void {
  if (values instanceof Uint8Array) return;
  for (let i = 0; i < values.length; i++) {
    const value = values[i]!;
    if (Math.abs(value) <= MAX_MAGNITUDE || (gapsAreFilled && Number.isNaN(value))) continue;
    const row = Math.floor(i / sizeOf(shape.slice(1)));
    const filling = Number.isNaN(value) ? ', or set dataset.scale to standard, which fills gaps with the mean' : '';
    throw dataError(`${name} holds ${value} in the row at index ${own?.[row] ?? row}. Correct it${filling}.`);
  }
}

/** Lays rows out as PyTorch's layers take them: channels first. */
function shaped(
  { name, shape }: StoredArray,
  values: Values,
  settings: ArraySettings,
): Pick<RawArrays, 'inputs' | 'rowShape' | 'notes'> {
  const stored = shape.length > 1 ? shape.slice(1) : [1];
  const bytes = values instanceof Uint8Array;
  const last = stored.at(-1)!;
  const colour = bytes && stored.length === 3 && last <= MOST_CHANNELS && stored[0]! > MOST_CHANNELS;
  const move = settings.channels === undefined ? colour : settings.channels === 'last';
  const moved = move ? [last, ...stored.slice(0, -1)] : stored;
  const grey = bytes && stored.length === 2 && settings.channels === undefined;
  const rowShape = settings.shape ?? (grey ? [1, ...stored] : moved);
  if (sizeOf(rowShape) !== sizeOf(stored)) {
    throw dataError(
      `the rows of ${name} are ${formatShape(stored)}, which cannot be read as dataset.shape ${formatShape(rowShape)}. Correct either.`,
    );
  }
  const [rows, pixels] = [values.length / sizeOf(stored), sizeOf(stored) / last];
  return {
    inputs: move ? transposed(values, [rows, pixels, last], [0, 2, 1]) : values,
    rowShape,
    notes: [
      `Rows stored as ${formatShape(stored)} are read as ${formatShape(rowShape)}${move ? ', with the last axis as channels' : ''}.`,
      ...(bytes ? ['Bytes are divided by 255.'] : []),
    ],
  };
}
