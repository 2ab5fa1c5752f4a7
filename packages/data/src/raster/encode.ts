import type { DataSchema, NumberColumn, Random } from '#core';
import type { Dataset, Rows } from '../dataset.js';
import { numberColumns } from '../statistics.js';
import { changeOf, place } from '../streaming/augment.js';
import { ReadAhead } from '../streaming/read-ahead.js';
import type { Chunks } from './chunks.js';
import type { Grid } from './layout.js';
import type { SceneReader } from './reader.js';
import type { RasterSettings } from './settings.js';
import type { Pixels } from './worker/windows.js';

/** Each band's mean and deviation as the net gets it. */
export function scalingOf(schema: DataSchema): Pick<NumberColumn, 'mean' | 'deviation'>[] {
  return schema.standardised
    ? numberColumns(schema)
    : Array.from({ length: schema.rowShape[0]! }, () => ({ mean: 0, deviation: 1 }));
}

/** Scales rows of planes where they lie. NaN stays NaN. */
export function scaleBands(values: Float32Array, schema: DataSchema): void {
  const scaling = scalingOf(schema);
  const area = schema.rowShape[1]! * schema.rowShape[2]!;
  for (let plane = 0; plane * area < values.length; plane++) {
    const { mean, deviation } = scaling[plane % scaling.length]!;
    for (let at = plane * area; at < (plane + 1) * area; at++) values[at] = (values[at]! - mean) / deviation;
  }
}

/** The net sees 0, which is each band's mean, where there is no data. */
export function fillGaps(values: Float32Array): void {
  for (let at = 0; at < values.length; at++) if (Number.isNaN(values[at])) values[at] = 0;
}

interface Encoding {
  readonly reader: SceneReader;
  readonly chunks: Chunks;
  readonly grid: Grid;
  readonly settings: RasterSettings;
  readonly schema: DataSchema;
}

export function encodeChunks({ reader, chunks, grid: { chunk, stride }, settings, schema }: Encoding): Dataset {
  const area = chunk.height * chunk.width;
  const length = schema.rowShape[0]! * area;
  const classes = new Map(schema.classes.map((name, position) => [Number(name), position]));
  const ahead = new ReadAhead<Pixels>((position) => {
    const { scene, top, left, bottom } = chunks.at(position);
    return reader.ask({ ask: 'window', scene, window: { ...chunk, top, left }, bottom });
  }, length);

  const read = async (positions: Uint32Array, epoch?: Random): Promise<Rows> => {
    const rows = positions.length;
    const x = new Float32Array(rows * length);
    const labels = settings.target === 'labels' ? new Float32Array(rows * area) : undefined;
    (await ahead.take(positions)).forEach((pixels, i) => {
      const change = changeOf(settings.augment, epoch, positions[i]!);
      const row = (all: Float32Array, size: number) => ({ ...chunk, data: all.subarray(i * size, (i + 1) * size) });
      place({ ...chunk, data: pixels.bands }, row(x, length), change, { fill: NaN, factor: change.gain });
      if (labels) place({ ...chunk, data: pixels.labels! }, row(labels, area), change, { fill: NaN });
    });
    scaleBands(x, schema);
    const shape = [rows, ...schema.labelShape];
    const y: Rows['y'] =
      labels && classes.size > 0
        ? { dtype: 'int32', shape, data: classPositions(labels, classes) }
        : { dtype: 'float32', shape, data: labels ?? x.slice() };
    fillGaps(x);
    return { x: { dtype: 'float32', shape: [rows, ...schema.rowShape], data: x }, y };
  };

  return {
    rows: chunks.count,
    overlaps: stride.height < chunk.height || stride.width < chunk.width,
    read,
    expect: (positions) => ahead.expect(positions),
    shuffled: (random) => chunks.shuffled(random),
  };
}

function classPositions(labels: Float32Array, classes: ReadonlyMap<number, number>): Int32Array {
  const positions = new Int32Array(labels.length);
  // Neighbours mostly share their label.
  let [label, position] = [NaN, -1];
  for (let at = 0; at < labels.length; at++) {
    if (labels[at] !== label) {
      label = labels[at]!;
      position = classes.get(label) ?? -1;
    }
    positions[at] = position;
  }
  return positions;
}
