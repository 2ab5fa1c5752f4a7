import type { VNode } from 'preact';
import type { Net } from '../../src/view.js';
import { counted, NONE, shape, whole } from '../format.js';
import { Card } from '../ui/card.js';
import { Meter } from '../ui/marks.js';
import { PagedTable } from '../ui/paged-table.js';

const PAGE = 14;

export function NetPanel({ net }: { net: Net }): VNode {
  const input = { name: '', type: 'Input', output_shape: net.input_shape, parameters: 0 };
  return (
    <Card title="Layers" note={`${counted(net.parameters, 'parameter')} in ${counted(net.layers.length, 'layer')}`}>
      <PagedTable
        label="The net's layers"
        columns={['Layer', 'Output', { number: 'Parameters' }]}
        items={[input, ...net.layers]}
        pageSize={PAGE}
        row={({ name, type, output_shape: output, parameters }) => (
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
        )}
      />
    </Card>
  );
}
