import { existsSync } from 'node:fs';
import { rename } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import {
  counted,
  EntenteError,
  fileError,
  makeFolder,
  MANIFEST_FILE,
  namesIn,
  readIfPresent,
  readLines,
  writeAtomic,
} from '#core';
import { checkpointName, CHECKPOINTS, exportedRounds, EXPORTS, moveCheckpoint, savedRounds } from '#protocol';
import { roundOf } from './history.js';
import { LATER_FILES, manifestFile, RUN_FILES, type Manifest } from './manifest.js';

const SUPERSEDED = 'superseded';

/** What a run folder says of its rounds apart from its checkpoints, which people delete to save space. */
export interface Recorded {
  /** The newest round in its history, its manifest or its exports. */
  readonly round: number | undefined;
  readonly manifest: Manifest | undefined;
}

/** It changes nothing. */
export async function readRecorded(path: string): Promise<Recorded> {
  const manifest = await manifestFile.readIfSound(join(path, MANIFEST_FILE));
  // A search's manifest names the models of its winner's folder.
  const own = Object.values(manifest?.models ?? {}).filter(({ checkpoint }) => checkpoint.startsWith(CHECKPOINTS));
  const rounds = [
    ...(await readLines(join(path, RUN_FILES.history))).map(roundOf).filter(Number.isFinite),
    ...own.map(({ round }) => round),
    ...(await exportedRounds(path)),
  ];
  return { round: rounds.length > 0 ? rounds.reduce((a, b) => Math.max(a, b)) : undefined, manifest };
}

/** Whether going on would mean training a run again from its start, or a completed one from before its end. */
export async function lacksCheckpoint(path: string, { round, manifest }: Recorded): Promise<boolean> {
  if (round === undefined) return false;
  const [newest] = await savedRounds(path);
  // A server that found it damaged has begun to mend that, and was cut short.
  const wasDamaged = existsSync(join(path, `${checkpointName(round)}.damaged`));
  if (newest === undefined) return !(wasDamaged && round <= 1);
  return newest < round && manifest?.status === 'completed' && !wasDamaged;
}

export function lostCheckpointError(path: string, { round = 0, manifest }: Recorded): EntenteError {
  const run = `${manifest?.status === 'completed' ? 'a completed' : 'a'} run of ${counted(round, 'round')}`;
  return new EntenteError(
    'folder',
    `${path} holds ${run}, but ${checkpointName(round)} is gone, so it cannot go on. Nothing was changed. ` +
      'Restore the checkpoints, or name a new --out; initial_weights can start that run from this one.',
  );
}

/**
 * Keeps the results of the rounds after `last` in a new subfolder, which it returns, since those rounds run again.
 * Their exports and averages move there, and the files that will be rewritten are copied.
 */
export async function setAside(path: string, last: number): Promise<string> {
  const taken = (await namesIn(join(path, SUPERSEDED))).map(Number).filter(Number.isInteger);
  const aside = join(path, SUPERSEDED, String(Math.max(0, ...taken) + 1));
  await makeFolder(aside);
  for (const name of [RUN_FILES.history, MANIFEST_FILE, LATER_FILES.diagnostics, LATER_FILES.report]) {
    const bytes = await readIfPresent('folder', join(path, name));
    if (bytes) await writeAtomic(join(aside, name), bytes);
  }
  for (const folder of [EXPORTS, CHECKPOINTS]) {
    for (const name of await namesIn(join(path, folder))) {
      const round = /^round-(\d+)(?:\.onnx|\.ema\.onnx|\.ema\.entente)$/.exec(name)?.[1];
      if (round === undefined || Number(round) <= last) continue;
      const moved = join(aside, folder, name);
      if (folder === CHECKPOINTS) {
        await moveCheckpoint(join(path, folder, name), moved);
        continue;
      }
      await makeFolder(dirname(moved));
      await rename(join(path, folder, name), moved).catch((error: unknown) => {
        throw fileError('folder', moved, error);
      });
    }
  }
  return aside;
}
