import type { Tensor } from '#core';
import { predictedClass } from '../scores.js';
import { byKey, Cells, joinCells, sumsOf, type Cell } from './cells.js';
import { mapRows, type ClassGroup, type Grouper } from './grouper.js';

/** Of confidence, within each predicted class: eight for each halving of the doubt that is left. */
const LEVELS = 200;

function placeOfRow(scores: Tensor<'float32'>, row: number, classes: number): number {
  const predicted = predictedClass(scores, row);
  const doubt = Math.min(1, Math.max(0, 1 - scores.data[row * classes + predicted]!));
  return predicted * LEVELS + Math.min(LEVELS - 1, Math.floor(-8 * Math.log2(doubt)));
}

const predictedIn = ({ key }: Cell): number => Math.floor(key / LEVELS);

/**
 * Groups of rows with one predicted class. Classes that are predicted for too few people are mixed in groups, which do
 * not tell what was predicted. Mean scores take much memory with many classes, so they are kept only if asked for.
 */
export function multiGrouper(smallest: number, { classes, means }: { classes: number; means: boolean }): Grouper {
  const cells = new Cells({ terms: means ? 1 + classes : 0, smallest, most: Infinity });
  const labelsAt = new Map<number, Map<number, number>>();
  const count = (labels: Map<number, number>, label: number, rows: number): unknown =>
    labels.set(label, (labels.get(label) ?? 0) + rows);
  const summarise = (group: readonly Cell[]): ClassGroup => {
    const labels = new Map<number, number>();
    for (const { key } of group) for (const [label, rows] of labelsAt.get(key)!) count(labels, label, rows);
    const predicted = predictedIn(group[0]!);
    if (group.every((cell) => predictedIn(cell) === predicted)) return { labels, outcome: { predicted } };
    const right = group.reduce((sum, cell) => sum + (labelsAt.get(cell.key)!.get(predictedIn(cell)) ?? 0), 0);
    return { labels, outcome: { right } };
  };
  const meanOf = (group: readonly Cell[]): Float32Array => {
    const [rows, ...sums] = sumsOf(group);
    return Float32Array.from(sums, (sum) => sum / rows!);
  };
  return {
    add({ labels, scores }, people) {
      people.forEach((person, row) => {
        const place = placeOfRow(scores, row, classes);
        const sums = cells.at(place, person);
        count(labelsAt.get(place) ?? labelsAt.set(place, new Map()).get(place)!, labels.data[row]!, 1);
        if (!means) return;
        sums[0]!++;
        for (let i = 0; i < classes; i++) sums[1 + i]! += scores.data[row * classes + i]!;
      });
    },
    groups() {
      const groups = joinByClass(cells.rising(), smallest);
      if (groups.length === 0) return undefined;
      let meanAt: Map<number, Float32Array> | undefined;
      return {
        classes: groups.map(summarise),
        meanScores: (scores) =>
          mapRows(scores, (row) => (meanAt ??= byKey(groups, meanOf)).get(placeOfRow(scores, row, classes))!),
      };
    },
  };
}

function joinByClass(cells: readonly Cell[], smallest: number): Cell[][] {
  const columns = new Map<number, Cell[]>();
  for (const cell of cells)
    (columns.get(predictedIn(cell)) ?? columns.set(predictedIn(cell), []).get(predictedIn(cell))!).push(cell);
  const joined = Array.from(columns.values(), (column) => ({ column, groups: joinCells(column, smallest) }));
  const rare = joined.flatMap(({ column, groups }) => (groups.length === 0 ? column : []));
  const common = joined.filter(({ groups }) => groups.length > 0).sort((a, b) => b.groups.length - a.groups.length);
  // Too few even together, they are topped up with the least confident rows of the class that can best spare them.
  const lender = rare.length > 0 && joinCells(rare, smallest).length === 0 ? common.shift() : undefined;
  return [...joinCells([...rare, ...(lender?.column ?? [])], smallest), ...common.flatMap(({ groups }) => groups)];
}
