import type { VNode } from 'preact';
import { counted, NONE, shape, whole } from '../format.js';
import { Card, Scroller } from '../ui/card.js';
import { Meter } from '../ui/marks.js';
import { usePages } from '../ui/pages.js';
import type { Net } from '../view.js';

const PAGE = 14;

export function NetPanel({ net }: { net: Net }): VNode {
  const input = { name: '', type: 'Input', output_shape: net.input_shape, parameters: 0 };
  const { shown, pager } = usePages([input, ...net.layers], PAGE);
  return (
    <Card title="Layers" note={`${counted(net.parameters, 'parameter')} in ${counted(net.layers.length, 'layer')}`}>
      <Scroller label="The net's layers">
        <table>
          <thead>
            <tr>
              <th>Layer</th>
              <th>Output</th>
              <th class="number">Parameters</th>
            </tr>
          </thead>
          <tbody>
            {shown.map(({ name, type, output_shape: output, parameters }) => (
              <tr key={name}>
                <th scope="row">
                  <span class="place">{name}</span>
                  {type}
                </th>
                <td>{shape(output)}</td>
                <td class="number">
                  {parameters === 0 ? (
                    <span class="muted">{NONE}</span>
                  ) : (
                    <span class="gauge">
                      <Meter share={parameters / net.parameters} />
                      <span>{whole(parameters)}</span>
                    </span>
                  )}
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
