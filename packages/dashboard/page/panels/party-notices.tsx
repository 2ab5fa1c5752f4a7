import type { ComponentChildren, VNode } from 'preact';
import type { Obstacle, Party, Progress, Run } from '../../src/view.js';
import { listOf, whole } from '../format.js';
import { Notice } from '../ui/notice.js';

const MOST_CAUSES = 4;

/** Who takes no part and why, who lacks the model, and what to do about it. */
export function PartyNotices({ progress, run }: { progress: Progress; run: Run }): VNode {
  const { parties, withoutModel = [] } = progress;
  const groups = byObstacle(parties);
  const unlisted = groups.slice(MOST_CAUSES).flatMap(({ names }) => names);
  return (
    <>
      {groups.slice(0, MOST_CAUSES).map((group) => (
        <ObstacleNotice key={group.names[0]} {...group} run={run} />
      ))}
      {unlisted.length > 0 && (
        <Notice tone="warning" title={`${whole(unlisted.length)} more could not join`}>
          The table of parties has each one's cause.
        </Notice>
      )}
      {withoutModel.length > 0 && (
        <Notice tone="warning" title={`${listOf(withoutModel)} did not receive the final model`}>
          To hand it over, run the same commands again, at the server and {at(withoutModel)}. Nothing is trained again.
        </Notice>
      )}
    </>
  );
}

interface Group extends Obstacle {
  readonly names: string[];
}

/** Parties with the same cause share a notice. Those who wait come first, so that their next step always shows. */
function byObstacle(parties: readonly Party[]): Group[] {
  const groups = new Map<string, Group>();
  for (const { name, obstacle } of parties) {
    if (!obstacle) continue;
    const key = `${obstacle.kind} ${obstacle.reason ?? ''}`;
    if (!groups.has(key)) groups.set(key, { ...obstacle, names: [] });
    groups.get(key)!.names.push(name);
  }
  return [...groups.values()].sort((a, b) => a.kind.localeCompare(b.kind));
}

const at = (names: readonly string[]): string => (names.length === 1 ? 'at that party' : 'at each of these parties');

function ObstacleNotice({ kind, reason, names, run }: Group & { run: Run }): VNode {
  const who = listOf(names);
  const live = run.status === 'running';
  const restart = live ? 'start its client again' : 'run the same commands again, at the server and the parties';
  const mend = `Mend this ${at(names)}, and ${restart}.`;
  const approve = (
    <>
      Staff {at(names)} read what the job asks with <code>entente status DIR</code> and allow it with{' '}
      <code>entente approve --state DIR</code>, where DIR is the client's state folder.{' '}
      {live ? 'The client then joins by itself.' : `Then ${restart}.`}
    </>
  );
  const waiting = live ? `${names.length === 1 ? 'waits' : 'wait'} for approval` : 'had not approved the job';
  const texts: Record<Obstacle['kind'], [title: string, next: ComponentChildren]> = {
    awaiting_approval: [`${who} ${waiting}`, approve],
    declined: [`${who} declined the job`, mend],
    refused: [`The server refused ${who}`, mend],
  };
  const [title, next] = texts[kind];
  return (
    <Notice tone={kind === 'awaiting_approval' ? 'warning' : 'bad'} title={title} cause={reason}>
      {next}
      {kind !== 'awaiting_approval' && (
        <>
          {' '}
          If the job must change instead, give the server a new <code>--out</code>.
        </>
      )}
    </Notice>
  );
}
