import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { Confusion } from '../../src/view.js';
import { percent, whole } from '../format.js';
import { Card } from '../ui/card.js';
import { Meter } from '../ui/marks.js';
import { PagedTable } from '../ui/paged-table.js';

const PAGE = 10;

/** An average can hide a class that the model never finds, so the weakest comes first. */
export function ClassesPanel({ confusion, note }: { confusion: Confusion; note: string }): VNode {
  const ranked = useMemo(() => weakestFirst(confusion), [confusion]);
  return (
    <Card title="Classes, weakest first" note={note}>
      <PagedTable
        label="The measures of each class"
        class="classes"
        columns={['Class', ...['Count', 'Precision', 'Recall', 'F1'].map((number) => ({ number }))]}
        items={ranked}
        pageSize={PAGE}
        row={({ name, actual, precision, recall, f1 }) => (
          <tr key={name}>
            <th scope="row">{name}</th>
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
        )}
      />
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
