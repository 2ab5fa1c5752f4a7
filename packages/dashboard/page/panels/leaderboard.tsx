import type { VNode } from 'preact';
import type { Configuration, Run, Search } from '../../src/view.js';
import { capitalised, measure, measureName, NONE, whole } from '../format.js';
import { Card } from '../ui/card.js';
import { Badge, Swatch, type Tone } from '../ui/marks.js';
import { PagedTable } from '../ui/paged-table.js';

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

export function settingsText({ settings }: Search, { values }: Configuration): string {
  return settings.flatMap((name, i) => (values[i] ? `${name} ${values[i]}` : [])).join(', ');
}

interface Props {
  readonly search: Search;
  readonly run: Run;
  readonly picked: number | undefined;
  readonly onPick: (id: number | undefined) => void;
}

export function Leaderboard({ search, run, picked, onPick }: Props): VNode {
  const uneven = !search.finished || search.configurations.some(({ status }) => status === 'dropped');
  const note = [
    search.settings.length > 0 && 'Only the settings that differ are shown.',
    search.configurations.some(({ values }) => values.includes('')) && 'A dash is the default, or does not apply.',
    uneven && 'Those that have come furthest rank first.',
  ];
  return (
    <Card title="Leaderboard" note={note.filter(Boolean).join(' ')} wide>
      <PagedTable
        label="The configurations, best first"
        class="leaderboard stacked"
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
            <td class="number" data-label="Rank">
              {entry.rank ?? NONE}
            </td>
            <th scope="row">
              <button
                title="Show its curve"
                aria-pressed={entry.id === picked}
                onClick={() => onPick(entry.id === picked ? undefined : entry.id)}
              >
                <Swatch colour={colourOf(entry, picked)} />#{entry.id}
              </button>
            </th>
            <td class="number score" data-label={measureName(search.measure)}>
              {measure(entry.score)}
            </td>
            {entry.values.map((value, i) => (
              <td key={i} class={value ? 'setting' : 'setting none'} data-label={search.settings[i]}>
                {value || NONE}
              </td>
            ))}
            <td class="number rounds" data-label="Rounds">
              {whole(entry.rounds)}
            </td>
            <td class="state">
              <State entry={entry} search={search} running={run.status === 'running'} />
            </td>
          </tr>
        )}
      />
    </Card>
  );
}

function State({ entry, search, running }: { entry: Configuration; search: Search; running: boolean }): VNode {
  const { status, party, reason } = entry;
  if (!running && (status === 'running' || status === 'waiting')) return <Badge tone="warning">Unfinished</Badge>;
  return (
    <>
      <Badge tone={TONES[status]}>{capitalised(status)}</Badge>{' '}
      {party !== undefined && (
        <span class="muted">
          {status === 'running' ? 'at' : 'for'} {party}
        </span>
      )}
      {reason && party === undefined && (
        <p class="reason muted">
          {reason} {comparison(entry, search)}
        </p>
      )}
    </>
  );
}

function comparison({ cutoff, score }: Configuration, { direction, measure: name }: Search): string {
  if (cutoff === undefined || score === undefined) return '';
  const tie = measure(cutoff) === measure(score) ? ' A tie goes to the lower number.' : '';
  return `${measureName(name)} ${measure(score)}, where those that went on had ${measure(cutoff)} or ${direction}.${tie}`;
}
