import type { VNode } from 'preact';
import { capitalised, measure, measureName, NONE, whole } from '../format.js';
import { Card } from '../ui/card.js';
import { Badge, Swatch, type Tone } from '../ui/marks.js';
import { PagedTable } from '../ui/paged-table.js';
import type { Configuration, Run, Search } from '../view.js';

const PAGE = 12;
const COLOURED = 5;

const TONES: Readonly<Record<Configuration['status'], Tone>> = {
  waiting: 'quiet',
  running: 'active',
  completed: 'good',
  dropped: 'quiet',
  failed: 'bad',
};

/** The leaders each have a colour, here and among the curves. */
export function colourOf({ id, rank = Infinity }: Configuration, picked: number | undefined): string {
  return id === picked ? 'text' : rank <= COLOURED ? `series-${rank}` : 'faint';
}

interface Props {
  readonly search: Search;
  readonly run: Run;
  readonly picked: number | undefined;
  readonly onPick: (id: number | undefined) => void;
}

export function Leaderboard({ search, run, picked, onPick }: Props): VNode {
  const uneven = !search.finished || search.configurations.some(({ status }) => status === 'dropped');
  return (
    <Card title="Leaderboard" note={uneven && 'Those that have come furthest rank first.'} wide>
      <PagedTable
        label="The configurations, best first"
        class="leaderboard"
        columns={[
          { number: 'Rank' },
          'Config',
          { number: measureName(search.measure) },
          ...search.settings,
          { number: 'Rounds' },
          'State',
        ]}
        items={search.configurations}
        pageSize={PAGE}
        row={(entry) => (
          <tr key={entry.id} class={entry.id === search.winner ? 'winner' : undefined}>
            <td class="number">{entry.rank ?? NONE}</td>
            <th scope="row">
              <button
                title="Show its curve"
                aria-pressed={entry.id === picked}
                onClick={() => onPick(entry.id === picked ? undefined : entry.id)}
              >
                <Swatch colour={colourOf(entry, picked)} />#{entry.id}
              </button>
            </th>
            <td class="number score">{measure(entry.score)}</td>
            {entry.values.map((value, i) => (
              <td key={i} class="setting" title={value}>
                {value || NONE}
              </td>
            ))}
            <td class="number">{whole(entry.rounds)}</td>
            <td class="state">
              <State entry={entry} running={run.status === 'running'} />
            </td>
          </tr>
        )}
      />
    </Card>
  );
}

function State({ entry: { status, party, reason }, running }: { entry: Configuration; running: boolean }): VNode {
  if (!running && (status === 'running' || status === 'waiting')) return <Badge tone="warning">Unfinished</Badge>;
  return (
    <>
      <Badge tone={TONES[status]}>{capitalised(status)}</Badge>{' '}
      {party !== undefined && (
        <span class="muted">
          {status === 'running' ? 'at' : 'for'} {party}
        </span>
      )}
      {status === 'failed' && <p class="reason muted">{reason}</p>}
    </>
  );
}
