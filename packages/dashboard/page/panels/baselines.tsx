import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Baselines } from '../../src/view.js';
import { isOfPositive } from '../decision.js';
import { headline, isShare, measure, measureName } from '../format.js';
import { Card } from '../ui/card.js';
import { Choice } from '../ui/choice.js';
import { Meter } from '../ui/marks.js';
import { usePages } from '../ui/pages.js';

const PAGE = 8;

interface Props {
  readonly baselines: Baselines;
  readonly positive: string | undefined;
}

export function BaselinesPanel({ baselines: { federated, alone }, positive }: Props): VNode {
  const names = Object.keys(federated).filter((name) => name !== 'rows');
  const [name = '', choose] = useState(headline(names));
  const { shown, pager } = usePages(alone, PAGE);
  const largest = alone.reduce((most, { measures }) => Math.max(most, measures[name] ?? 0), federated[name] ?? 0);
  // A full bar reads as a perfect score.
  const full = isShare(name) || name === 'r2' ? 1 : largest;
  const of = positive !== undefined && isOfPositive(name) ? ` of “${positive}”` : '';
  const hint = ['loss', 'rmse', 'mae'].includes(name) ? '. Lower is better.' : '';
  const row = (label: string, value: number | undefined, together: boolean): VNode => (
    <tr key={label} class={together ? 'together' : undefined}>
      <th scope="row">{label}</th>
      <td class="length">
        <Meter share={Math.max(0, value ?? 0) / full} tone={together ? 'active' : 'quiet'} />
      </td>
      <td class="number">{measure(value)}</td>
    </tr>
  );
  const options = names.map((option) => [option, measureName(option)] as const);
  return (
    <Card
      title="Together and alone"
      note={`${measureName(name)}${of} on the server's validation data, each in its best round${hint}`}
      controls={<Choice label="Measure" options={options} value={name} onChange={choose} />}
    >
      <table class="bars">
        <tbody>
          {row('Federation', federated[name], true)}
          {shown.map(({ party, measures }) => row(`${party} alone`, measures[name], false))}
        </tbody>
      </table>
      {pager}
    </Card>
  );
}
