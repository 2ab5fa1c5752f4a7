import type { VNode } from 'preact';
import { measure, measureName, SOURCE_NAMES } from '../format.js';
import { Card, Empty, Scroller } from '../ui/card.js';
import type { Curves } from '../view.js';

/** A run that only evaluates a model has numbers, and no curves. */
export function MeasuresPanel({ curves }: { curves: readonly Curves[] }): VNode {
  const sources = [...new Set(curves.flatMap(({ lines }) => lines.map(({ source }) => source)))];
  return (
    <Card title="Measures">
      {curves.length === 0 ? (
        <Empty title="Not measured" />
      ) : (
        <Scroller label="The model's measures">
          <table>
            <thead>
              <tr>
                <th>Measure</th>
                {sources.map((source) => (
                  <th key={source}>{SOURCE_NAMES[source]}</th>
                ))}
              </tr>
            </thead>
            <tbody>
              {curves.map(({ measure: name, lines }) => (
                <tr key={name}>
                  <th scope="row">{measureName(name)}</th>
                  {sources.map((source) => (
                    <td key={source}>{measure(lines.find((line) => line.source === source)?.y.at(-1))}</td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        </Scroller>
      )}
    </Card>
  );
}
