import uPlot from 'uplot';
import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Residuals } from '../../src/view.js';
import { measure, whole } from '../format.js';
import { Swatch } from '../ui/marks.js';
import { Plot, type Table } from './plot.js';

const BAND_SERIES = [
  { name: 'Above', colour: 'wash', width: 0 },
  { name: 'Below', colour: 'wash', width: 0 },
  { name: 'Zero', colour: 'faint', width: 1, dashed: true },
  { name: 'Mean', colour: 'series-1' },
];

const HISTOGRAM_SERIES = [
  { name: 'Density', colour: 'series-1', width: 1.5, filled: true, paths: uPlot.paths.stepped!({ align: 1 }) },
];

export function ResidualBands({ bands }: Pick<Residuals, 'bands'>): VNode {
  const [cursor, setCursor] = useState<number>();
  const table = useMemo((): Table => {
    const away = (deviations: number): number[] => bands.map(({ mean, deviation }) => mean + deviations * deviation);
    return [bands.map(({ predicted }) => predicted), away(1), away(-1), bands.map(() => 0), away(0)];
  }, [bands]);
  const band = bands[cursor ?? -1];
  return (
    <>
      <Plot
        label="The mean and the standard deviation of the residual against the prediction"
        kind="values"
        xLabel="Prediction"
        yLabel="Label − prediction"
        series={BAND_SERIES}
        band={[1, 2]}
        table={table}
        onCursor={setCursor}
      />
      <p class="legend" aria-live="polite">
        <span>
          <Swatch colour="series-1" />
          Mean ± standard deviation {band && <b>{`${measure(band.mean)} ± ${measure(band.deviation)}`}</b>}
        </span>
        {band && <span class="at">{`${whole(band.count)} near ${measure(band.predicted)}`}</span>}
      </p>
    </>
  );
}

/** The intervals differ in width, so the height is a density, and the area is the share. */
export function ResidualHistogram({ histogram }: Pick<Residuals, 'histogram'>): VNode {
  const [cursor, setCursor] = useState<number>();
  const steps = useMemo(() => {
    const total = histogram.reduce((sum, { count }) => sum + count, 0);
    return histogram.flatMap((interval, i) => {
      const { from, to, count } = interval;
      const step = { x: from, y: to > from ? count / total / (to - from) : 0, interval };
      return histogram[i + 1]?.from === to ? [step] : [step, { x: to, y: 0, interval }];
    });
  }, [histogram]);
  const table = useMemo((): Table => [steps.map(({ x }) => x), steps.map(({ y }) => y)], [steps]);
  const interval = steps[cursor ?? -1]?.interval;
  return (
    <>
      <Plot
        label="A histogram of the residuals"
        kind="values"
        xLabel="Label − prediction"
        yLabel="Density"
        series={HISTOGRAM_SERIES}
        table={table}
        onCursor={setCursor}
      />
      <p class="legend" aria-live="polite">
        {interval && (
          <span class="at">{`${whole(interval.count)} from ${measure(interval.from)} to ${measure(interval.to)}`}</span>
        )}
      </p>
    </>
  );
}
