import type { ComponentChildren, VNode } from 'preact';
import type { Connection } from '../connection.js';
import {
  bytes,
  epsilon,
  headline,
  measure,
  measureName,
  NONE,
  OBSTACLE_NAMES,
  SOURCE_NAMES,
  whole,
} from '../format.js';
import { Meter } from '../ui/marks.js';
import type { Curves, Party, Privacy, Progress, Run, Search } from '../view.js';

/** The few numbers that say how a run is doing. */
export function Tiles({ view, run }: Connection & { run: Run }): VNode {
  const { history, progress, search } = view;
  return (
    <dl class="tiles">
      {search ? <SearchTiles search={search} /> : <MeasureTiles curves={history?.curves ?? []} run={run} />}
      {progress && <PartiesTile progress={progress} running={run.status === 'running'} />}
      {progress && (
        <Tile name="Data moved" value={bytes(progress.bytes_sent + progress.bytes_received)}>
          {bytes(progress.bytes_sent)} out, {bytes(progress.bytes_received)} in
        </Tile>
      )}
      {history?.privacy && <PrivacyTile {...history.privacy} />}
    </dl>
  );
}

function Tile({ name, value, children }: { name: string; value: string; children?: ComponentChildren }): VNode {
  return (
    <div class="tile">
      <dt>{name}</dt>
      <dd class="value">{value}</dd>
      <dd class="muted">{children}</dd>
    </div>
  );
}

function MeasureTiles({ curves, run: { best } }: { curves: readonly Curves[]; run: Run }): VNode {
  const validated = curves.filter(({ lines }) => lines.some(({ source }) => source === 'validation'));
  const first = headline(validated.map((curve) => curve.measure).filter((name) => name !== 'loss'));
  const latest = (name: string): VNode => {
    const lines = curves.find((curve) => curve.measure === name)?.lines ?? [];
    const line = lines.find(({ source }) => source === 'validation') ?? lines[0];
    return (
      <Tile name={measureName(name)} value={measure(line?.y.at(-1))}>
        {line ? `${SOURCE_NAMES[line.source]}, round ${whole(line.x.at(-1)!)}` : 'Not measured'}
      </Tile>
    );
  };
  return (
    <>
      {first !== undefined && latest(first)}
      {latest('loss')}
      <Tile name="Best round" value={best ? whole(best.round) : NONE}>
        {!best
          ? 'No model'
          : best.score === null
            ? 'The newest'
            : `${measureName(best.measure)} ${measure(best.score)}`}
      </Tile>
    </>
  );
}

function SearchTiles({ search }: { search: Search }): VNode {
  const { configurations, winner, finished } = search;
  const leader = configurations.find(({ id }) => id === winner);
  const tally = ['running', 'waiting', 'completed', 'dropped', 'failed'].flatMap((status) => {
    const count = configurations.filter((configuration) => configuration.status === status).length;
    return count > 0 ? `${whole(count)} ${status}` : [];
  });
  return (
    <>
      <Tile name={finished ? 'Winner' : 'In the lead'} value={leader ? `#${leader.id}` : NONE}>
        {leader ? `After round ${whole(leader.rounds)}` : 'None has a score'}
      </Tile>
      <Tile name={measureName(search.measure)} value={measure(leader?.score)}>
        {search.direction === 'lower' ? 'Lower' : 'Higher'} is better
      </Tile>
      <Tile name="Configurations" value={whole(configurations.length)}>
        {tally.join(', ')}
      </Tile>
    </>
  );
}

function PartiesTile({
  progress: { parties, withoutModel = [] },
  running,
}: {
  progress: Progress;
  running: boolean;
}): VNode {
  const missing = parties.filter((party) => !(running ? party.connected : party.joined && !party.obstacle));
  const who = (names: readonly string[]): string => (names.length === 1 ? names[0]! : whole(names.length));
  const all = whole(parties.length);
  if (missing.length === 0) {
    return (
      <Tile name="Parties" value={all}>
        {withoutModel.length > 0
          ? `${who(withoutModel)} without the final model`
          : running
            ? 'All connected'
            : 'All joined'}
      </Tile>
    );
  }
  return (
    <Tile name="Parties" value={`${whole(parties.length - missing.length)} of ${all}`}>
      {who(missing.map(({ name }) => name))} {absence(missing, running)}
    </Tile>
  );
}

function absence(missing: readonly Party[], running: boolean): string {
  const kinds = new Set(missing.map(({ obstacle }) => obstacle?.kind));
  const [kind] = kinds;
  if (kinds.size === 1 && kind) return OBSTACLE_NAMES[kind].toLowerCase();
  if (running) return kinds.size === 1 && !kind ? 'not connected' : 'not taking part';
  return missing.some(({ joined }) => joined) ? 'not taking part' : 'never joined';
}

function PrivacyTile({ epsilon: spent, epsilon_limit: limit, delta }: Privacy): VNode {
  if (spent === undefined) {
    return (
      <Tile name="Privacy spent" value={limit === undefined ? 'Not told' : `ε ≤ ${limit}`}>
        {limit === undefined ? "It is in each party's ledger" : `The job's limit, at δ = ${delta}`}
      </Tile>
    );
  }
  return (
    <Tile name="Privacy spent" value={`ε ${epsilon(spent)}`}>
      {limit === undefined ? 'At' : `Of ${limit}, at`} δ = {delta}
      {limit !== undefined && <Meter share={spent / limit} />}
    </Tile>
  );
}
