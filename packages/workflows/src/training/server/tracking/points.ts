import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { decisionMeasures, isRecord, wholeLines, type Measures } from '#core';
import type { Journal, TrackedPoint } from '#tracking';
import type { RoundRecord } from '../../folder/history.js';
import { RUN_FILES } from '../../folder/manifest.js';

/** Every number in a line of the history, by its path there. `parties` is how many counted. */
export function measuresOf(record: RoundRecord): Measures {
  const measures = new Map<string, number>();
  const add = (path: string, value: unknown): void => {
    if (isRecord(value)) for (const [key, inner] of Object.entries(value)) add(`${path}/${key}`, inner);
    else if (typeof value === 'number' && Number.isFinite(value)) measures.set(path, value);
  };
  for (const [key, value] of Object.entries(record)) if (!['round', 'threshold'].includes(key)) add(key, value);
  return { ...Object.fromEntries(measures.set('parties', record.parties.length)), ...decisionMeasures(record) };
}

/** Makes the journal say what the history says, after a crash, a fallback to an earlier round, or untracked rounds. */
export async function mendFromHistory(journal: Journal, folder: string): Promise<void> {
  const path = join(folder, RUN_FILES.history);
  const lines = await wholeLines(path);
  // When those rounds ended is not known any more, only that it was no later than this.
  const time = Math.max(Math.floor((await stat(path)).mtimeMs), (journal.last?.time ?? 0) + 1);
  const pointAt = (index: number): TrackedPoint => {
    const record = JSON.parse(lines[index]!) as RoundRecord;
    return { step: record.round, time, measures: measuresOf(record) };
  };
  const gist = ({ step, measures }: TrackedPoint): string => JSON.stringify([step, measures]);
  let agreed = 0;
  comparing: for await (const { points } of journal.read()) {
    for (const point of points) {
      if (agreed === lines.length || gist(point) !== gist(pointAt(agreed))) break comparing;
      agreed++;
    }
  }
  await journal.cut(agreed);
  for (let index = agreed; index < lines.length; index++) journal.append([pointAt(index)]);
}
