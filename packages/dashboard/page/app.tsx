import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import type { Run } from '../src/view.js';
import { useConnection, type Connection, type Opened } from './connection.js';
import { positiveOf } from './decision.js';
import { moment } from './format.js';
import { BaselinesPanel } from './panels/baselines.js';
import { CurvePanels } from './panels/curves.js';
import { DiagnosticPanels } from './panels/diagnostics.js';
import { DownloadsPanel } from './panels/downloads.js';
import { Heading } from './panels/heading.js';
import { NetPanel } from './panels/net.js';
import { Notices } from './panels/notices.js';
import { Parties } from './panels/parties.js';
import { ResultsPanel } from './panels/results.js';
import { SamplesPanel } from './panels/samples.js';
import { SearchPanels } from './panels/search.js';
import { Tiles } from './panels/tiles.js';
import { Empty } from './ui/card.js';
import { Brand } from './ui/icons.js';

const LINK_NAMES = {
  open: 'Connected',
  lost: 'Reconnecting',
  closed: 'Server closed',
  locked: 'Signed out',
  report: 'Report',
};

export function App({ start }: { start: Opened }): VNode {
  const connection = useConnection(start);
  const { view, link, now } = connection;
  const { run, progress } = view;
  const standing =
    run?.status === 'running' && progress && !view.search ? `${progress.round}/${progress.rounds}` : run?.status;
  const title = [run?.name, standing, 'Entente'].filter(Boolean).join(' · ');
  useEffect(() => void (document.title = title), [title]);
  const sections = run ? sectionsOf(connection, run) : [];
  return (
    <>
      <header class="bar">
        <div class="width">
          <Brand />
          <nav aria-label="Sections">
            {sections.map(([name]) => (
              <a key={name} href={`#${name.toLowerCase()}`}>
                {name}
              </a>
            ))}
          </nav>
          <span class={`link ${link}`}>{LINK_NAMES[link]}</span>
        </div>
      </header>
      <main class="width">
        {run && <Heading {...connection} run={run} />}
        <Notices {...connection} />
        {run ? (
          <Tiles {...connection} run={run} />
        ) : (
          <div class="card">
            <Empty title="No run here yet">This page fills in as soon as the server has started.</Empty>
          </div>
        )}
        {sections.map(([name, content]) => (
          <div key={name} id={name.toLowerCase()} class="cards">
            {content}
          </div>
        ))}
      </main>
      {run && (
        <footer class="width">
          Run {run.id} · Entente {run.version}
          {link === 'report' && ` · Written ${moment(now)}`}
        </footer>
      )}
    </>
  );
}

function sectionsOf(connection: Connection, run: Run): (readonly [name: string, content: VNode])[] {
  const { view, folder } = connection;
  const { history, results, progress, diagnostics, samples, baselines, net, search, searchCurves, downloads } = view;
  const diagnosed = diagnostics?.last && diagnostics;
  const evaluates = progress?.rounds === 0;
  const ofWinner = search?.finished && search.winner !== undefined && (
    <p class="caption">The winner, configuration {search.winner}</p>
  );
  const sections = {
    Search: search && <SearchPanels search={search} curves={searchCurves} run={run} folder={folder} />,
    Curves: !search && !evaluates && <CurvePanels history={history} run={run} positive={positiveOf(view)} />,
    Quality: (results ?? diagnosed ?? baselines ?? samples) && (
      <>
        {ofWinner}
        {results && <ResultsPanel results={results} view={view} run={run} />}
        {diagnosed && <DiagnosticPanels {...diagnosed} view={view} />}
        {baselines && <BaselinesPanel baselines={baselines} positive={positiveOf(view)} />}
        {samples && <SamplesPanel {...samples} />}
      </>
    ),
    Parties: progress && <Parties {...connection} progress={progress} run={run} />,
    Model: (
      <>
        {net && <NetPanel net={net} />}
        {downloads && <DownloadsPanel downloads={downloads} run={run} connection={connection} />}
      </>
    ),
  };
  return Object.entries(sections).flatMap(([name, content]) => (content ? [[name, content] as const] : []));
}
