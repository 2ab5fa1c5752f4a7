import { join } from 'node:path';
import { writeAtomic } from '#core';
import { LATER_FILES } from '#workflows';
import { loadPage } from './html.js';
import { RunReader, type RunOverrides } from './run-reader.js';

/** Writes the folder's `report.html`: the dashboard's page with the run's view inside it. */
export async function writeReport(folder: string, known: RunOverrides = {}): Promise<void> {
  const [page, view] = await Promise.all([loadPage(), new RunReader(folder).read(known)]);
  const { downloads } = view;
  const others = downloads?.others.filter(({ path }) => path !== LATER_FILES.report) ?? [];
  const shown = { ...view, downloads: downloads && { ...downloads, others } };
  await writeAtomic(join(folder, LATER_FILES.report), page.html({ mode: 'report', view: shown, now: Date.now() }));
}
