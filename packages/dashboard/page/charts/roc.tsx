import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Roc } from '../../src/view.js';
import { measure, percent } from '../format.js';
import { Swatch } from '../ui/marks.js';
import { Plot, type Table } from './plot.js';

const SERIES = [
  { name: 'Chance', colour: 'faint', width: 1, dashed: true },
  { name: 'Model', colour: 'series-1', filled: true },
];

interface Props {
  readonly roc: Roc;
  readonly auc: number | undefined;
  /** Where the model's threshold puts it. */
  readonly chosen: readonly [number, number] | undefined;
  readonly threshold: number | undefined;
}

export function RocCurve({ roc: { points, positive }, auc, chosen, threshold }: Props): VNode {
  const [cursor, setCursor] = useState<number>();
  const table = useMemo((): Table => {
    const falseRates = points.map(([rate]) => rate);
    return [falseRates, falseRates, points.map(([, rate]) => rate)];
  }, [points]);
  const point = points[cursor ?? -1];
  return (
    <>
      <Plot
        label="The true positive rate against the false positive rate"
        kind="unit"
        xLabel="False positive rate"
        yLabel="True positive rate"
        series={SERIES}
        table={table}
        {...(chosen && { mark: { at: chosen, colour: 'series-2' } })}
        onCursor={setCursor}
      />
      <p class="legend" aria-live="polite">
        <span>
          <Swatch colour="series-1" />
          Positive class <b>{positive}</b>
        </span>
        {auc !== undefined && (
          <span>
            AUC <b>{measure(auc)}</b>
          </span>
        )}
        {chosen && (
          <span>
            <span class="swatch dot" />
            {threshold === undefined ? 'Its threshold' : `Threshold ${measure(threshold)}`} finds{' '}
            <b>{percent(chosen[1])}</b> with <b>{percent(chosen[0])}</b> false alarms
          </span>
        )}
        {point && (
          <span class="at">
            Finds {percent(point[1])} with {percent(point[0])} false alarms
          </span>
        )}
      </p>
    </>
  );
}
