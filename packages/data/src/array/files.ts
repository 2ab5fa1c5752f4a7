import { stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { quote } from '#core';
import { contentOf, dataError, signatureOf } from '../bytes.js';
import { quotedList } from '../names.js';
import { withZip, ZIP_SIGNATURE, type ZipEntry } from '../zip.js';
import { openArray, type StoredArray } from './header.js';

/** Deflate shrinks nothing by more than this, so a header that claims more is damaged. */
const BEST_COMPRESSION = 1040;

export interface ArrayPair {
  readonly x: StoredArray;
  /** Absent only where the labels are optional. */
  readonly y: StoredArray | undefined;
}

interface PairOptions {
  /** The arrays' names in an .npz. */
  readonly x: string;
  readonly y: string;
  readonly needsLabels: boolean;
}

/** Gives `use` the inputs and labels: both from an .npz, or the labels from the file beside an .npy or IDX file. */
export async function withArrays<T>(
  path: string,
  options: PairOptions,
  use: (pair: ArrayPair) => Promise<T>,
): Promise<T> {
  const { size } = await stat(path);
  if ((await signatureOf(path)).startsWith(ZIP_SIGNATURE)) {
    return withZip(path, '.npz file', async (entries) => use(await pairInZip(entries, size, options)));
  }
  const x = await openFile(path, 'the file');
  const names = labelFileNames(basename(path));
  for (const name of names) {
    const beside = join(dirname(path), name);
    const stats = await stat(beside).catch(() => undefined);
    if (stats?.isFile()) return use({ x, y: await openFile(beside, `the labels file ${name}`) });
  }
  if (!options.needsLabels) return use({ x, y: undefined });
  throw dataError(
    names.length > 0
      ? `its labels are missing. Put them beside it as ${quote(names[0]!)}.`
      : 'its name does not lead to a labels file. Give the file of inputs, named as in x.npy beside y.npy, or train-images-idx3-ubyte beside train-labels-idx1-ubyte.',
  );
}

async function openFile(path: string, name: string): Promise<StoredArray> {
  return openArray(name, contentOf(path), (await stat(path)).size * BEST_COMPRESSION);
}

async function pairInZip(entries: readonly ZipEntry[], zipBytes: number, options: PairOptions): Promise<ArrayPair> {
  const nameOf = (entry: ZipEntry) => entry.name.replace(/\.npy$/, '');
  const find = (name: string) =>
    entries.find((entry) => nameOf(entry) === name) ?? entries.find((entry) => nameOf(entry).toLowerCase() === name);
  const open = (key: 'x' | 'y') => {
    const entry = find(options[key]);
    if (entry)
      return openArray(
        `the array ${quote(nameOf(entry))}`,
        entry.chunks,
        Math.min(entry.size, zipBytes * BEST_COMPRESSION),
      );
    throw dataError(
      `it has no array ${quote(options[key])}, only ${quotedList(entries.map(nameOf))}. Choose one with --data-format ${key}=NAME (or dataset.${key} in the job).`,
    );
  };
  return { x: await open('x'), y: options.needsLabels || find(options.y) ? await open('y') : undefined };
}

/** The names that the labels beside a file of inputs may have, the likeliest first. */
function labelFileNames(name: string): string[] {
  const plain = name.replace(/\.gz$/i, '');
  const guesses = [
    plain.replace(/images|features|inputs|data/i, 'labels').replace(/idx\d/, 'idx1'),
    ...['y', 'Y'].map((letter) => plain.replace(/(?<![a-z\d])x(?![a-z\d])/i, letter)),
  ].filter((guess) => guess.replace(/idx\d/, '') !== plain.replace(/idx\d/, ''));
  return guesses.flatMap((guess) => (name === plain ? [guess, `${guess}.gz`] : [`${guess}.gz`, guess]));
}
