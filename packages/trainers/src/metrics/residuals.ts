import { BUILT_IN, sizeOf } from '#core';
import type { Diagnostics } from './diagnostics.js';
import { defineMetric, type OwnMetric, type ScoredRows } from './metric.js';
import { MultiscaleHistogram, type HistogramBin } from './multiscale-histogram.js';

/** An interval with fewer rows is joined to its neighbour, so that none shows one row's prediction or label. */
const FEWEST_ROWS = 5;

/** By prediction, with the sums of the predictions, the residuals and their squares. */
const BANDS = new MultiscaleHistogram(3);
const HISTOGRAM = new MultiscaleHistogram(0);

/** Gives charts, and no measure. */
export const residualCharts: OwnMetric = {
  ...defineMetric({
    name: 'residual_charts',
    version: BUILT_IN,
    tasks: ['regression'],
    size: () => BANDS.size + HISTOGRAM.size,
    add: addResiduals,
    values: () => ({}),
  }),
  addGroups(tally, { bands = [], residuals = [] }) {
    const terms = (['predictions', 'residuals', 'squaredResiduals'] as const).map((term) =>
      bands.map((band) => band[term]),
    );
    const [predictions, counts] = [bands.map((band) => band.predictions / band.count), bands.map(({ count }) => count)];
    BANDS.add(tally, predictions, terms, counts);
    const means = residuals.map((group) => group.residuals / group.count);
    HISTOGRAM.add(
      tally.subarray(BANDS.size),
      means,
      [],
      residuals.map(({ count }) => count),
    );
  },
  diagnostics: (tally, { labelShape }) => residualsOf(tally, sizeOf(labelShape)),
};

function addResiduals(tally: Float64Array, { labels, scores }: ScoredRows): void {
  const [residuals, squares] = [new Float64Array(labels.data.length), new Float64Array(labels.data.length)];
  for (let i = 0; i < residuals.length; i++) {
    residuals[i] = labels.data[i]! - scores.data[i]!;
    squares[i] = residuals[i]! ** 2;
  }
  BANDS.add(tally, scores.data, [scores.data, residuals, squares]);
  HISTOGRAM.add(tally.subarray(BANDS.size), residuals);
}

/** `outputs` is how many values each row has. */
function residualsOf(tally: Float64Array, outputs: number): Diagnostics {
  const fewest = FEWEST_ROWS * outputs;
  const bands = joined(BANDS.read(tally), fewest).map(({ from, to, sums }) => {
    const [, predicted, mean, square] = sums.map((sum) => sum / sums[0]!) as [number, number, number, number];
    return { from, to, count: sums[0]!, predicted, mean, deviation: Math.sqrt(Math.max(0, square - mean ** 2)) };
  });
  const bins = joined(HISTOGRAM.read(tally.subarray(BANDS.size)), fewest);
  const histogram = bins.map(({ from, to, sums }) => ({ from, to, count: sums[0]! }));
  return bands.length > 0 ? { residuals: { bands, histogram } } : {};
}

function joined(bins: readonly HistogramBin[], fewest: number): HistogramBin[] {
  const result: HistogramBin[] = [];
  const lastIsShort = (): boolean => (result.at(-1)?.sums[0] ?? fewest) < fewest;
  const extend = ({ to, sums }: HistogramBin): void => {
    const last = result.pop();
    if (last) result.push({ from: last.from, to, sums: sums.map((sum, k) => last.sums[k]! + sum) });
  };
  for (const bin of bins) {
    if (lastIsShort()) extend(bin);
    else result.push(bin);
  }
  if (lastIsShort()) extend(result.pop()!);
  return result;
}
