import type uPlot from 'uplot';
import { labelOf, logRange, logTicks, type Scale } from './scale.js';
import { themed } from './theme.js';

const FONT_PIXELS = 11;
const TICK_PIXELS = 30;
const WHOLE_STEPS = [0, 1, 2, 3, 4, 5, 6, 7].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power));

interface Series {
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
export interface ChartStyle {
  readonly series: readonly Series[];
  /** `rounds`: whole ticks. `unit`: both axes run from 0 to 1. */
  readonly kind: 'rounds' | 'unit' | 'values';
  readonly xLabel?: string;
  readonly yLabel?: string;
  /** Two series, from 1, between which the area is shaded. */
  readonly band?: [number, number];
  /** One point that stands out, over the lines. */
  readonly mark?: { readonly at: readonly [x: number, y: number]; readonly colour: string };
  /** The line nearest to the pointer stands out. */
  readonly focuses?: boolean;
}

export function optionsFor(style: ChartStyle, scale: Scale): Omit<uPlot.Options, 'width' | 'height'> {
  const { kind, band, mark, focuses = false } = style;
  const colours = new Map(style.series.map(({ colour }) => [colour, ''] as [string, string]));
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
    scales: scalesFor(style, scale),
    axes: [
      {
        ...axis(style.xLabel, { log: false, unit: 1 }),
        size: 28,
        space: 64,
        grid: { show: false },
        ...(kind === 'rounds' && { incrs: WHOLE_STEPS }),
      },
      {
        ...axis(style.yLabel, scale),
        size: widthOfTicks,
        space: 38,
        gap: 8,
        ...(scale.log && {
          splits: (plot, _, from, to) => logTicks(from, to, Math.max(5, Math.floor(plot.height / TICK_PIXELS) - 1)),
        }),
      },
    ],
    plugins: mark ? [{ hooks: { draw: (plot) => drawMark(plot, mark) } }] : [],
    bands: band ? [{ series: band, fill: themed('wash') }] : [],
    series: [{}, ...style.series.map((series) => lineFor(series, colours.get(series.colour)!))],
  };
}

function drawMark(plot: uPlot, { at: [x, y], colour }: NonNullable<ChartStyle['mark']>): void {
  const { ctx } = plot;
  ctx.save();
  ctx.beginPath();
  ctx.arc(plot.valToPos(x, 'x', true), plot.valToPos(y, 'y', true), 6 * devicePixelRatio, 0, 2 * Math.PI);
  ctx.fillStyle = themed(colour);
  ctx.fill();
  ctx.restore();
}

function scalesFor({ kind }: ChartStyle, { log }: Scale): uPlot.Scales {
  if (kind === 'unit') return { x: { time: false, range: [0, 1] }, y: { range: [0, 1] } };
  const range = (_: uPlot, from: number, to: number): uPlot.Range.MinMax => {
    const room = kind === 'rounds' ? 1 : Math.abs(from) / 10 || 1;
    return from === to ? [from - room, to + room] : [from, to];
  };
  return { x: { time: false, range }, y: log ? { range: (_, from, to) => logRange(from, to) } : {} };
}

function axis(label: string | undefined, scale: Scale): uPlot.Axis {
  const font = `${FONT_PIXELS}px ${themed('font')}`;
  return {
    ...(label !== undefined && { label, labelFont: font, labelSize: 18 }),
    font,
    stroke: themed('muted'),
    grid: { stroke: themed('grid'), width: 1 },
    ticks: { show: false },
    values: (_, ticks: (number | null)[]) => ticks.map((value) => (value === null ? '' : labelOf(value, scale))),
  };
}

function widthOfTicks(_: uPlot, texts: string[] | null): number {
  return 15 + 0.62 * FONT_PIXELS * Math.max(2, ...(texts ?? []).map((text) => text.length));
}

function lineFor({ name, width = 2, dashed, filled, paths }: Series, colour: string): uPlot.Series {
  return {
    label: name,
    stroke: colour,
    width,
    // Snapping to pixels would turn a gentle slope into stairs.
    pxAlign: paths ? 1 : 0,
    points: { show: false, filter: width > 0 && !paths ? lonePoints : null, size: 7, fill: colour },
    ...(dashed && { dash: [5, 5] }),
    ...(filled && { fill: themed('wash') }),
    ...(paths && { paths }),
  };
}

/** The points that no line reaches. Null is a gap in a line, and undefined a round that only other lines have. */
function lonePoints(plot: uPlot, series: number): number[] | null {
  const own = Array.from<unknown>(plot.data[series]!).flatMap((value, index) =>
    value === undefined ? [] : { index, drawn: value !== null },
  );
  const lone = own.filter(({ drawn }, i) => drawn && !own[i - 1]?.drawn && !own[i + 1]?.drawn);
  return lone.length > 0 ? lone.map(({ index }) => index) : null;
}
