import { placeOf } from '../metrics/score-bins.js';
import { classAt, positiveScore } from '../scores.js';
import { byKey, Cells, joinCells, sumsOf, type Cell } from './cells.js';
import { mapRows, MOST_CELLS, type Grouper } from './grouper.js';

const HALF = placeOf(0.5);

/** Rises with the score, is negative up to the threshold, and is as fine near 1 as near 0. */
export function placeFromThreshold(score: number): number {
  return score > 0.5 ? HALF - placeOf(1 - score) : placeOf(score) - HALF - 1;
}

/** Groups of neighbouring scores. They end at the threshold, unless one side of it has too few people. */
export function binaryGrouper(smallest: number): Grouper {
  // Rows of each class, then the sums of the net's one or two scores.
  const cells = new Cells({ terms: 4, smallest, most: MOST_CELLS });
  let width = 1;
  const meanOf = (group: readonly Cell[]): Float32Array => {
    const [negatives, positives, ...scores] = sumsOf(group);
    return Float32Array.from(scores.slice(0, width), (sum) => sum / (negatives! + positives!));
  };
  return {
    add({ labels, scores }, people) {
      if (people.length > 0) width = scores.data.length / people.length;
      people.forEach((person, row) => {
        const sums = cells.at(placeFromThreshold(positiveScore(scores, row)), person);
        sums[labels.data[row]!]!++;
        for (let i = 0; i < width; i++) sums[2 + i]! += scores.data[row * width + i]!;
      });
    },
    groups() {
      const groups = joinAroundThreshold(cells.rising(), smallest);
      if (groups.length === 0) return undefined;
      const counted = groups.map((group) => {
        const [[negatives, positives], mean] = [sumsOf(group) as [number, number], meanOf(group)];
        return { negatives, positives, score: mean.at(-1)!, predicted: classAt(mean, 0, width, 1) };
      });
      let means: Map<number, Float32Array> | undefined;
      return {
        scores: counted,
        classes: counted.map(({ negatives, positives, predicted }) => ({
          labels: new Map([negatives, positives].entries()),
          outcome: { predicted },
        })),
        meanScores: (scores) =>
          mapRows(scores, (row) => {
            const key = cells.keyOf(placeFromThreshold(positiveScore(scores, row)));
            return (means ??= byKey(groups, meanOf)).get(key)!;
          }),
      };
    },
  };
}

/** The larger group that takes what is left over lies as far as it can from the threshold. */
function joinAroundThreshold(cells: readonly Cell[], smallest: number): Cell[][] {
  const downwards = (some: readonly Cell[]): Cell[][] => joinCells(some.toReversed(), smallest).reverse();
  const below = downwards(cells.filter(({ key }) => key < 0));
  const above = joinCells(
    cells.filter(({ key }) => key >= 0),
    smallest,
  );
  if (below.length === 0) return joinCells(cells, smallest);
  return above.length === 0 ? downwards(cells) : [...below, ...above];
}
