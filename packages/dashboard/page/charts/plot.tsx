import uPlot from 'uplot';
import type { VNode } from 'preact';
import { useEffect, useLayoutEffect, useMemo, useRef } from 'preact/hooks';
import type { Points } from '../../src/view.js';
import { counted } from '../format.js';
import { optionsFor, type ChartStyle } from './options.js';
import { heightsOf, scaleOf } from './scale.js';
import { useDark } from './theme.js';

export type Table = uPlot.AlignedData;

interface PlotProps extends ChartStyle {
  /** For those who cannot see it. */
  readonly label: string;
  /** The x values, then each series'. It is drawn again when this is another object. */
  readonly table: Table;
  readonly log?: boolean;
  /** The index into the table that the pointer or the keyboard is at. */
  readonly onCursor?: (index: number | undefined) => void;
  /** The index of the series that stands out. */
  readonly onFocus?: (series: number | undefined) => void;
}

/** Lines that share their x values. */
export function tableOf(lines: readonly Points[]): Table {
  if (lines.length === 0) return [[]];
  return uPlot.join(lines.map(({ x, y }) => [[...x], [...y]]));
}

export function Plot({ label, table: values, log = false, onCursor, onFocus, ...style }: PlotProps): VNode {
  const { scale, hidden, table } = useMemo(() => {
    const found = scaleOf(values, log);
    return { ...found, table: heightsOf(values, found.scale) };
  }, [values, log]);
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>();
  const latest = useRef({ table, onCursor, onFocus });
  latest.current = { table, onCursor, onFocus };
  const dark = useDark();

  useLayoutEffect(() => {
    const element = host.current!;
    const size = (): { width: number; height: number } => ({
      width: element.clientWidth,
      height: element.clientHeight,
    });
    const hooks: uPlot.Hooks.Arrays = {
      setCursor: [({ cursor }) => latest.current.onCursor?.(cursor.idx ?? undefined)],
      setSeries: [(_, series) => latest.current.onFocus?.(series === null ? undefined : series - 1)],
    };
    const made = new uPlot({ ...optionsFor(style, scale), ...size(), hooks }, table, element);
    const resizing = new ResizeObserver(() => made.setSize(size()));
    resizing.observe(element);
    plot.current = made;
    return () => {
      resizing.disconnect();
      made.destroy();
    };
  }, [JSON.stringify([style, scale]), dark]);

  useEffect(() => {
    const drawn = plot.current!;
    if (drawn.data === latest.current.table) return;
    const { min, max } = drawn.scales.x!;
    const [first = 0, last = 0] = [drawn.data[0][0], drawn.data[0][drawn.data[0].length - 1]];
    const zoomed =
      style.kind === 'rounds' && typeof min === 'number' && typeof max === 'number' && (min > first || max < last);
    drawn.setData(latest.current.table, !zoomed);
    if (zoomed) drawn.setScale('x', { min, max });
  }, [table]);

  return (
    <>
      <div
        ref={host}
        class={`plot ${style.kind}`}
        role="img"
        aria-label={label}
        tabIndex={onCursor && 0}
        onKeyDown={(event) => moveCursor(plot.current!, event)}
        onBlur={() => plot.current?.setCursor({ left: -10, top: -10 })}
      />
      {hidden > 0 && (
        <p class="muted">
          {scale.log
            ? `The log axis leaves out ${counted(hidden, 'value')} at or below zero.`
            : 'No value is above zero, so the axis stays linear.'}
        </p>
      )}
    </>
  );
}

function moveCursor(plot: uPlot, event: KeyboardEvent): void {
  const [xs] = plot.data;
  const at = plot.cursor.idx ?? xs.length;
  const step = event.shiftKey ? Math.ceil(xs.length / 20) : 1;
  const moves: Partial<Record<string, number>> = {
    ArrowLeft: at - step,
    ArrowRight: at + step,
    Home: 0,
    End: xs.length,
  };
  const wanted = moves[event.key];
  if (wanted === undefined) return;
  event.preventDefault();
  const x = xs[Math.min(xs.length - 1, Math.max(0, wanted))]!;
  plot.setCursor({ left: plot.valToPos(x, 'x'), top: plot.over.clientHeight / 2 });
}
