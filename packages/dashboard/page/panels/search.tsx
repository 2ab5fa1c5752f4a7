import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Run, Search, SearchCurves } from '../../src/view.js';
import { Leaderboard } from './leaderboard.js';
import { SearchCurvesPanel } from './search-curves.js';
import { WinnerPanel } from './winner.js';

interface Props {
  readonly search: Search;
  readonly curves: readonly SearchCurves[] | null;
  readonly run: Run;
  readonly folder: string;
}

/** A configuration that is picked in the leaderboard stands out among the curves. */
export function SearchPanels({ search, curves, run, folder }: Props): VNode {
  const [picked, pick] = useState<number>();
  return (
    <>
      <SearchCurvesPanel {...{ search, curves, run, picked }} />
      <Leaderboard {...{ search, run, picked }} onPick={pick} />
      {search.finished && search.winner !== undefined && <WinnerPanel {...{ search, folder }} />}
    </>
  );
}
