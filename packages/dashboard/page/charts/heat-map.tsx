import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Confusion } from '../../src/view.js';
import { percent, whole } from '../format.js';
import { themed, useDark } from './theme.js';

type Cell = readonly [actual: number, predicted: number];

const STEPS: Partial<Record<string, Cell>> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

/** A confusion matrix with too many classes to label: one pixel a cell, stretched. */
export function HeatMap({ confusion, totals }: { confusion: Confusion; totals: readonly number[] }): VNode {
  const { classes, counts } = confusion;
  const size = classes.length;
  const canvas = useRef<HTMLCanvasElement>(null);
  const [cell, setCell] = useState<Cell>();
  const dark = useDark();
  useEffect(() => {
    const context = canvas.current!.getContext('2d')!;
    const [right, wrong] = [themed('accent'), themed('mistake')];
    context.clearRect(0, 0, size, size);
    counts.forEach((row, actual) =>
      row.forEach((count, predicted) => {
        if (count === 0) return;
        context.fillStyle = actual === predicted ? right : wrong;
        context.globalAlpha = Math.sqrt(count / totals[actual]!);
        context.fillRect(predicted, actual, 1, 1);
      }),
    );
  }, [confusion, dark]);

  const select = (...place: Cell): void => {
    const [actual, predicted] = place.map((index) => Math.min(size - 1, Math.max(0, Math.floor(index))));
    setCell([actual!, predicted!]);
  };
  const describe = ([actual, predicted]: Cell): string => {
    const count = counts[actual]![predicted]!;
    return `${classes[actual]!} taken for ${classes[predicted]!}: ${whole(count)} (${percent(count / totals[actual]!)})`;
  };
  const side = `${100 / size}%`;
  return (
    <figure class="heat-map">
      <div>
        <canvas
          ref={canvas}
          width={size}
          height={size}
          role="img"
          aria-label={`A map of the ${size} classes. The arrow keys read out its cells.`}
          tabIndex={0}
          onPointerMove={({ offsetX, offsetY, currentTarget: { clientWidth } }) =>
            select((size * offsetY) / clientWidth, (size * offsetX) / clientWidth)
          }
          onPointerLeave={() => setCell(undefined)}
          onBlur={() => setCell(undefined)}
          onKeyDown={(event) => {
            const step = STEPS[event.key];
            if (!step) return;
            event.preventDefault();
            if (cell) select(cell[0] + step[0], cell[1] + step[1]);
            else select(0, 0);
          }}
        />
        {cell && (
          <i
            style={{ top: `${(100 * cell[0]) / size}%`, left: `${(100 * cell[1]) / size}%`, width: side, height: side }}
          />
        )}
      </div>
      <figcaption class="legend" aria-live="polite">
        {cell ? describe(cell) : `${whole(size)} classes: actual down, predicted across`}
      </figcaption>
    </figure>
  );
}
