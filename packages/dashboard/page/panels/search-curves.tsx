import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Run, Search, SearchCurves } from '../../src/view.js';
import { Plot, tableOf } from '../charts/plot.js';
import { ScaleChoice } from '../charts/scale-choice.js';
import { measure, measureName, SOURCE_NAMES, whole } from '../format.js';
import { Card } from '../ui/card.js';
import { Choice } from '../ui/choice.js';
import { Swatch } from '../ui/marks.js';
import { NoCurve } from './curves.js';
import { colourOf, settingsText } from './leaderboard.js';

interface Props {
  readonly search: Search;
  readonly curves: readonly SearchCurves[] | null;
  readonly run: Run;
  readonly picked: number | undefined;
}

const keyOf = ({ source, measure: name }: Omit<SearchCurves, 'lines'>): string => `${source} ${name}`;
const nameOf = ({ source, measure: name }: SearchCurves): string =>
  `${measureName(name)}, ${SOURCE_NAMES[source].toLowerCase()}`;

export function SearchCurvesPanel({ search, curves, run, picked }: Props): VNode {
  const [log, setLog] = useState(false);
  const [chosen, choose] = useState<string>();
  const shown = curves?.find((curve) => keyOf(curve) === chosen) ?? firstShown(curves ?? [], search);
  const options = (curves ?? []).map((curve) => [keyOf(curve), nameOf(curve)] as const);
  const controls = shown && (
    <>
      <Choice label="Measure" options={options} value={keyOf(shown)} onChange={choose} />
      <ScaleChoice log={log} onChange={setLog} />
    </>
  );
  return (
    <Card title="All configurations" note={shown && `${nameOf(shown)}, by round`} controls={controls} wide>
      {shown ? <AllCurves search={search} curves={shown} log={log} picked={picked} /> : <NoCurve run={run} />}
    </Card>
  );
}

/** What ranks the configurations, unless it is measured so seldom that it makes only dots. */
function firstShown(curves: readonly SearchCurves[], search: Search): SearchCurves | undefined {
  const ranking = curves.filter((curve) => curve.source === 'validation' && curve.measure === search.measure);
  const candidates = [...ranking, ...curves];
  return candidates.find(({ lines }) => lines.some(({ x }) => x.length > 1)) ?? candidates[0];
}

type AllProps = Pick<Props, 'search' | 'picked'> & { readonly curves: SearchCurves; readonly log: boolean };

function AllCurves({ search, curves, log, picked }: AllProps): VNode {
  const [cursor, setCursor] = useState<number>();
  const [focus, setFocus] = useState<number>();
  const { drawn, table } = useMemo(() => {
    const lines = new Map(curves.lines.map((line) => [line.id, line]));
    // The one that is picked and the best are drawn last, on top.
    const entries = search.configurations
      .filter(({ id }) => lines.has(id))
      .reverse()
      .sort((a, b) => Number(a.id === picked) - Number(b.id === picked));
    const ordered = entries.map(({ id }) => lines.get(id)!);
    return { drawn: entries, table: tableOf(ordered) };
  }, [search, curves, picked]);
  const series = drawn.map((entry) => {
    const colour = colourOf(entry, picked);
    return { name: `#${entry.id}`, colour, width: entry.id === picked ? 3 : colour === 'faint' ? 1 : 2 };
  });
  const round = table[0][cursor ?? -1];
  const pointed = round === undefined ? undefined : drawn[focus ?? -1];
  const named = pointed ? [pointed] : drawn.filter((entry) => colourOf(entry, picked) !== 'faint').reverse();
  return (
    <>
      <Plot
        label={`${nameOf(curves)}, for every configuration. The leaderboard has the numbers.`}
        kind="rounds"
        {...{ series, table, log }}
        focuses
        onCursor={setCursor}
        onFocus={setFocus}
      />
      <p class="legend">
        {named.map((entry) => (
          <span key={entry.id}>
            <Swatch colour={colourOf(entry, picked)} />#{entry.id}
            {round !== undefined && <b>{measure(table[drawn.indexOf(entry) + 1]![cursor!])}</b>}
          </span>
        ))}
        {pointed && <span>{settingsText(search, pointed)}</span>}
        {round !== undefined && <span class="at">Round {whole(round)}</span>}
      </p>
    </>
  );
}
