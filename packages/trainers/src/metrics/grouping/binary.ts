import type { DataSchema } from '#core';
import { placeOf, type Tie } from '../score-bins.js';
import { classifier, positiveScore } from '../scores.js';
import { byKey, Cells, joinCells, sumsOf, type Cell } from './cells.js';
import { mapRows, MOST_CELLS, type ClassGroup, type Grouper } from './grouper.js';

const HALF = placeOf(0.5);

/** Rises with the score, is negative up to one half, and is as fine near 1 as near 0. */
export function placeFromThreshold(score: number): number {
  return score > 0.5 ? HALF - placeOf(1 - score) : placeOf(score) - HALF - 1;
}

/** Groups of neighbouring scores. They end at one half, unless one side of it has too few people. */
export function binaryGrouper(smallest: number, schema: DataSchema): Grouper {
  const { positive = 1 } = schema;
  // Rows of each class, then the sums of the net's one or two scores.
  const cells = new Cells({ terms: 4, smallest, most: MOST_CELLS });
  let width = 1;
  const meanOf = (group: readonly Cell[]): Float32Array => {
    const [first, second, ...scores] = sumsOf(group);
    return Float32Array.from(scores.slice(0, width), (sum) => sum / (first! + second!));
  };
  return {
    add({ labels, scores }, people) {
      if (people.length > 0) width = scores.data.length / people.length;
      people.forEach((person, row) => {
        const sums = cells.at(placeFromThreshold(positiveScore(scores, row, schema)), person);
        sums[labels.data[row]!]!++;
        for (let i = 0; i < width; i++) sums[2 + i]! += scores.data[row * width + i]!;
      });
    },
    groups() {
      const groups = joinAroundThreshold(cells.rising(), smallest);
      if (groups.length === 0) return undefined;
      const counted = groups.map((group) => {
        const [rows, data] = [sumsOf(group), meanOf(group)];
        const score = positiveScore({ data, shape: [1, width] }, 0, schema);
        const predicted = classifier({ schema })(data, 0, width, 1);
        return { negatives: rows[1 - positive]!, positives: rows[positive]!, score, predicted };
      });
      let means: Map<number, Float32Array> | undefined;
      return {
        scores: counted,
        classes: counted.map((group) => classGroupOf(group, group.predicted, schema)),
        meanScores: (scores) =>
          mapRows(scores, (row) => {
            const key = cells.keyOf(placeFromThreshold(positiveScore(scores, row, schema)));
            return (means ??= byKey(groups, meanOf)).get(key)!;
          }),
      };
    },
  };
}

export function classGroupOf(
  { negatives, positives }: Tie,
  predicted: number,
  { positive = 1 }: DataSchema,
): ClassGroup {
  const rows = positive === 1 ? [negatives, positives] : [positives, negatives];
  return { labels: new Map(rows.entries()), outcome: { predicted } };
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
