import type { VNode } from 'preact';
import { capitalised, duration, measure, measureName, NONE, whole } from '../format.js';
import { Card, Scroller } from '../ui/card.js';
import { Badge, Swatch, type Tone } from '../ui/marks.js';
import { usePages } from '../ui/pages.js';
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
export function colourOf({ rank = Infinity }: Configuration): string {
  return rank <= COLOURED ? `series-${rank}` : 'faint';
}

export function Leaderboard({ search, run }: { search: Search; run: Run }): VNode {
  const { shown, pager } = usePages(search.configurations, PAGE);
  return (
    <Card title="Leaderboard" wide>
      <Scroller label="The configurations, best first">
        <table class="leaderboard">
          <thead>
            <tr>
              <th class="number">Rank</th>
              <th>Config</th>
              <th class="number">{measureName(search.measure)}</th>
              {search.settings.map((setting) => (
                <th key={setting}>{setting}</th>
              ))}
              <th class="number">Rounds</th>
              <th class="number">Elapsed</th>
              <th>State</th>
            </tr>
          </thead>
          <tbody>
            {shown.map((entry) => (
              <tr key={entry.id} class={entry.id === search.winner ? 'winner' : undefined}>
                <td class="number">{entry.rank ?? NONE}</td>
                <th scope="row">
                  <Swatch colour={colourOf(entry)} />#{entry.id}
                </th>
                <td class="number score">{measure(entry.score)}</td>
                {entry.values.map((value, i) => (
                  <td key={i} class="setting" title={value}>
                    {value || NONE}
                  </td>
                ))}
                <td class="number">{whole(entry.rounds)}</td>
                <td class="number">{duration(entry.seconds)}</td>
                <td class="state">
                  <State entry={entry} running={run.status === 'running'} />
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

function State({ entry: { status, party, reason }, running }: { entry: Configuration; running: boolean }): VNode {
  if (!running && (status === 'running' || status === 'waiting')) return <Badge tone="warning">Unfinished</Badge>;
  return (
    <>
      <Badge tone={TONES[status]}>{capitalised(status)}</Badge>{' '}
      {party !== undefined && <span class="muted">{party}</span>}
      {status === 'failed' && <p class="reason muted">{reason}</p>}
    </>
  );
}
