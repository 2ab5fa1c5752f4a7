import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { Plot, tableOf } from '../charts/plot.js';
import { ScaleChoice } from '../charts/scale-choice.js';
import { measure, measureName, SOURCE_NAMES, whole } from '../format.js';
import { Card } from '../ui/card.js';
import { Choice } from '../ui/choice.js';
import { Swatch } from '../ui/marks.js';
import type { Run, Search, SearchCurves } from '../view.js';
import { NoCurve } from './curves.js';
import { colourOf } from './leaderboard.js';

interface Props {
  readonly search: Search;
  readonly curves: readonly SearchCurves[] | null;
  readonly run: Run;
}

const keyOf = ({ source, measure: name }: Omit<SearchCurves, 'lines'>): string => `${source} ${name}`;
const nameOf = ({ source, measure: name }: SearchCurves): string =>
  `${measureName(name)}, ${SOURCE_NAMES[source].toLowerCase()}`;

export function SearchCurvesPanel({ search, curves, run }: Props): VNode {
  const [log, setLog] = useState(false);
  const [chosen, choose] = useState(keyOf({ source: 'validation', measure: search.measure }));
  const shown = curves?.find((curve) => keyOf(curve) === chosen) ?? curves?.[0];
  const options = (curves ?? []).map((curve) => [keyOf(curve), nameOf(curve)] as const);
  const controls = shown && (
    <>
      <Choice label="Measure" options={options} value={keyOf(shown)} onChange={choose} />
      <ScaleChoice log={log} onChange={setLog} />
    </>
  );
  return (
    <Card title="All configurations" note={shown && `${nameOf(shown)}, by round`} controls={controls} wide>
      {shown ? <AllCurves search={search} curves={shown} log={log} /> : <NoCurve run={run} />}
    </Card>
  );
}

function AllCurves({ search, curves, log }: { search: Search; curves: SearchCurves; log: boolean }): VNode {
  const [cursor, setCursor] = useState<number>();
  const [focus, setFocus] = useState<number>();
  const { drawn, table } = useMemo(() => {
    const lines = new Map(curves.lines.map((line) => [line.id, line]));
    // The best is drawn last, on top.
    const entries = search.configurations.filter(({ id }) => lines.has(id)).reverse();
    const ordered = entries.map(({ id }) => lines.get(id)!);
    return { drawn: entries, table: tableOf(ordered, log) };
  }, [search, curves, log]);
  const series = drawn.map((entry) => {
    const colour = colourOf(entry);
    return { name: `#${entry.id}`, colour, width: colour === 'faint' ? 1 : 2 };
  });
  const round = table[0][cursor ?? -1];
  const pointed = round === undefined ? undefined : drawn[focus ?? -1];
  const named = pointed ? [pointed] : drawn.filter((entry) => colourOf(entry) !== 'faint').reverse();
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
            <Swatch colour={colourOf(entry)} />#{entry.id}
            {round !== undefined && <b>{measure(table[drawn.indexOf(entry) + 1]![cursor!])}</b>}
          </span>
        ))}
        {pointed && <span>{search.settings.map((name, i) => `${name} ${pointed.values[i]!}`).join(', ')}</span>}
        {round !== undefined && <span class="at">Round {whole(round)}</span>}
      </p>
    </>
  );
}
