import { totalOf, type Tie } from './score-bins.js';

type Point = [falseRate: number, trueRate: number];

/** Corners that are closer together than this, along both axes, are drawn as one line. */
const STEP = 0.01;

/** The corners of the ROC curve, a few hundred at most. `ties` run from the lowest score to the highest. */
export function rocPoints(ties: readonly Tie[]): Point[] {
  const all = totalOf(ties);
  const corners: Point[] = [];
  let [negatives, positives] = [0, 0];
  for (let i = ties.length - 1; i >= 0; i--) {
    const [tie, next] = [ties[i]!, ties[i - 1]];
    negatives += tie.negatives;
    positives += tie.positives;
    const goesStraightOn = next && tie.negatives * next.positives === tie.positives * next.negatives;
    if (!goesStraightOn) corners.push([negatives / all.negatives, positives / all.positives]);
  }
  const along = ([x, y]: Point): number => x + y;
  const points: Point[] = [[0, 0]];
  corners.forEach((corner, i) => {
    const next = corners[i + 1];
    if (!next || along(next) - along(points.at(-1)!) > STEP) points.push(corner);
  });
  return points.map(([x, y]) => [Number(x.toFixed(4)), Number(y.toFixed(4))]);
}
