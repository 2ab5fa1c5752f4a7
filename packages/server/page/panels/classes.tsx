import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { percent, whole } from '../format.js';
import { Card, Scroller } from '../ui/card.js';
import { Meter } from '../ui/marks.js';
import { usePages } from '../ui/pages.js';
import type { Confusion } from '../view.js';

const PAGE = 10;

/** An average can hide a class that the model never finds, so the weakest comes first. */
export function ClassesPanel({ confusion, note }: { confusion: Confusion; note: string }): VNode {
  const ranked = useMemo(() => weakestFirst(confusion), [confusion]);
  const { shown, pager } = usePages(ranked, PAGE);
  return (
    <Card title="Classes, weakest first" note={note}>
      <Scroller label="The measures of each class">
        <table class="classes">
          <thead>
            <tr>
              <th>Class</th>
              {['Count', 'Precision', 'Recall', 'F1'].map((name) => (
                <th key={name} class="number">
                  {name}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {shown.map(({ name, actual, precision, recall, f1 }) => (
              <tr key={name}>
                <th scope="row" title={name}>
                  {name}
                </th>
                <td class="number">{whole(actual)}</td>
                <td class="number">{percent(precision)}</td>
                <td class="number">{percent(recall)}</td>
                <td class="number">
                  <span class="gauge">
                    <Meter share={f1} />
                    <span>{percent(f1)}</span>
                  </span>
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      </Scroller>
      {pager}
    </Card>
  );
}

interface ClassMeasures {
  readonly name: string;
  readonly actual: number;
  readonly precision: number;
  readonly recall: number;
  readonly f1: number;
}

/** A class that neither occurs nor is predicted has no measures, and is left out. */
function weakestFirst({ classes, counts }: Confusion): ClassMeasures[] {
  return classes
    .map((name, i) => {
      const right = counts[i]![i]!;
      const actual = counts[i]!.reduce((sum, count) => sum + count, 0);
      const predicted = counts.reduce((sum, row) => sum + row[i]!, 0);
      return {
        name,
        actual,
        precision: right / predicted,
        recall: right / actual,
        f1: (2 * right) / (actual + predicted),
      };
    })
    .filter(({ f1 }) => !Number.isNaN(f1))
    .sort((a, b) => a.f1 - b.f1);
}
