import type uPlot from 'uplot';
import { tick } from '../format.js';
import { themed } from './theme.js';

const FONT_PIXELS = 11;
const WHOLE_STEPS = [0, 1, 2, 3, 4, 5, 6, 7].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power));

export interface Series {
  readonly name: string;
  /** Names a variable of the style sheet. */
  readonly colour: string;
  readonly width?: number;
  readonly dashed?: boolean;
  /** Down to zero. */
  readonly filled?: boolean;
  readonly paths?: uPlot.Series.PathBuilder;
}

/** Everything about a chart but its numbers. The chart is built again when this changes. */
export interface Look {
  readonly series: readonly Series[];
  /** `rounds`: whole ticks. `unit`: both axes run from 0 to 1. */
  readonly kind: 'rounds' | 'unit' | 'values';
  readonly xLabel?: string;
  readonly yLabel?: string;
  readonly log?: boolean;
  /** Two series, from 1, between which the area is shaded. */
  readonly band?: [number, number];
  /** The line nearest to the pointer stands out. */
  readonly focuses?: boolean;
}

export function optionsFor(look: Look): Omit<uPlot.Options, 'width' | 'height'> {
  const { kind, band, focuses = false } = look;
  const colours = new Map(look.series.map(({ colour }) => [colour, ''] as [string, string]));
  for (const name of colours.keys()) colours.set(name, themed(name));
  return {
    legend: { show: false },
    padding: [10, 14, 0, 0],
    focus: { alpha: focuses ? 0.3 : 1 },
    cursor: {
      y: false,
      drag: { x: kind === 'rounds', y: false, dist: 8 },
      focus: { prox: focuses ? 40 : -1 },
      points: { size: 8, one: focuses },
    },
    scales: scalesFor(look),
    axes: [
      {
        ...axis(look.xLabel),
        size: 28,
        space: 64,
        grid: { show: false },
        ...(kind === 'rounds' && { incrs: WHOLE_STEPS }),
      },
      { ...axis(look.yLabel), size: widthOfTicks, space: 38, gap: 8 },
    ],
    bands: band ? [{ series: band, fill: themed('wash') }] : [],
    series: [{}, ...look.series.map((series) => lineFor(series, colours.get(series.colour)!))],
  };
}

function scalesFor({ kind, log }: Look): uPlot.Scales {
  if (kind === 'unit') return { x: { time: false, range: [0, 1] }, y: { range: [0, 1] } };
  const range = (_: uPlot, from: number, to: number): uPlot.Range.MinMax => {
    const room = kind === 'rounds' ? 1 : Math.abs(from) / 10 || 1;
    return from === to ? [from - room, to + room] : [from, to];
  };
  // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- uPlot's enum exists only in its types.
  return { x: { time: false, range }, y: log ? { distr: 3 } : {} };
}

function axis(label: string | undefined): uPlot.Axis {
  const font = `${FONT_PIXELS}px ${themed('font')}`;
  return {
    ...(label !== undefined && { label, labelFont: font, labelSize: 18 }),
    font,
    stroke: themed('muted'),
    grid: { stroke: themed('grid'), width: 1 },
    ticks: { show: false },
    values: (_, ticks: (number | null)[]) => ticks.map((value) => (value === null ? '' : tick(value))),
  };
}

function widthOfTicks(_: uPlot, texts: string[] | null): number {
  return 15 + 0.62 * FONT_PIXELS * Math.max(2, ...(texts ?? []).map((text) => text.length));
}

function lineFor({ name, width = 2, dashed, filled, paths }: Series, colour: string): uPlot.Series {
  const isLone = (plot: uPlot, index: number): boolean =>
    Array.from<unknown>(plot.data[index]!).filter((value) => typeof value === 'number').length === 1;
  return {
    label: name,
    stroke: colour,
    width,
    spanGaps: true,
    // Snapping to pixels would turn a gentle slope into stairs.
    pxAlign: paths ? 1 : 0,
    points: { show: width > 0 && !paths && isLone, size: 7, fill: colour },
    ...(dashed && { dash: [5, 5] }),
    ...(filled && { fill: themed('wash') }),
    ...(paths && { paths }),
  };
}
