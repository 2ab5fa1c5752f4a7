import type { VNode } from 'preact';
import type { Participation } from '../../src/view.js';
import { whole } from '../format.js';

/** A mark for each round, or bucket of rounds. The fewer of them a party counted in, the paler it is. */
export function ParticipationStrip({
  participation,
  counts,
}: {
  participation: Participation;
  counts: readonly number[];
}): VNode {
  const { rounds, width } = participation;
  const marks = Array.from({ length: Math.ceil(rounds / width) }, (_, i) => {
    const [first, last, count] = [i * width + 1, Math.min(rounds, (i + 1) * width), counts[i] ?? 0];
    const title =
      first === last
        ? `Round ${first}: ${count ? 'counted' : 'absent'}`
        : `Rounds ${first} to ${last}: counted in ${count}`;
    const opacity = count === 0 ? 1 : 0.25 + (0.75 * count) / (last - first + 1);
    return <i key={i} class={count === 0 ? 'absent' : undefined} title={title} style={{ opacity }} />;
  });
  return (
    <span class="participation">
      <span aria-hidden="true" style={{ maxWidth: `${10 * marks.length}px` }}>
        {marks}
      </span>
      {whole(counts.reduce((sum, count) => sum + count, 0))} of {whole(rounds)}
    </span>
  );
}
