import { rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import {
  EntenteError,
  makeFolder,
  messageOf,
  namesIn,
  Random,
  removeTempFiles,
  writeAtomic,
  type DumpSettings,
  type Job,
  type Logger,
  type Tensor,
} from '#core';
import type { Dataset } from '#data';
import type { Runtime } from '#engine';
import {
  encodeNpz,
  LARGEST_NPZ_BYTES,
  lengthOf,
  Probe,
  sampleSteps,
  type Dump,
  type Model,
  type NpzArray,
  type ProbedStep,
  type RoundDump,
  type TrainRequest,
} from '#trainers';
import type { Policy } from '../../policy.js';

export const DUMP_FOLDER = 'dump';
const FORMAT_VERSION = 1;
const FILE_NAME = /^round-(\d+)-step-\d+\.npz$/;
/** Unless its policy says otherwise, a party lets a job fill this much of its disk. */
const MOST_MEGABYTES = 1024;

interface DumpSetup {
  readonly job: Job;
  readonly model: Model;
  readonly data: Dataset;
  readonly runtime: Runtime;
  readonly party: string;
  readonly policy: Policy;
  readonly folder: string;
  /** Among how many dumps the policy's limit is shared: one for each configuration of a search. */
  readonly shares: number;
  readonly ids: () => readonly string[] | undefined;
  readonly log: Logger;
}

/** The job's `dump`, if it has one and the party allows it. */
export function openDump(setup: DumpSetup): Dump | undefined {
  const { job, policy, folder, shares, log } = setup;
  if (!job.dump) return undefined;
  const declining = (why: string): Dump | undefined => {
    log.warn(`The job asks for a dump, but none is written: this party's policy ${why}.`);
    return undefined;
  };
  if (policy.dump === false) return declining('does not allow it (dump)');
  const probe = new Probe(job.dump, setup);
  const size = `one step takes ${(probe.bytes / 1e6).toPrecision(3)} MB`;
  const allowed = (policy.max_dump_megabytes ?? MOST_MEGABYTES) / shares;
  if (probe.bytes > allowed * 1e6)
    return declining(`leaves it ${allowed.toPrecision(3)} MB (max_dump_megabytes), and ${size}`);
  if (probe.bytes > Math.min(job.dump.max_megabytes * 1e6, LARGEST_NPZ_BYTES))
    throw new EntenteError('job', `dump: ${size}, more than max_megabytes or 4 GB. Dump fewer rows or layers.`);
  const most = 1e6 * Math.min(job.dump.max_megabytes, allowed);
  log.info(`The job's dump goes to ${folder}. It shows single rows, so guard it as you do the data.`);
  return new DumpFolder(setup, { settings: job.dump, probe, most });
}

/** One file for each dumped step. A failure to write one is told, and training goes on. */
class DumpFolder implements Dump {
  /** Oldest first, with their sizes. */
  #files: Map<string, number> | undefined;
  #ids: readonly string[] | undefined;

  constructor(
    private readonly setup: DumpSetup,
    private readonly parts: { readonly settings: DumpSettings; readonly probe: Probe; readonly most: number },
  ) {}

  async beginRound({ round, weights }: Pick<TrainRequest, 'round' | 'weights'>): Promise<RoundDump> {
    const { job, party, model, data } = this.setup;
    const { settings } = this.parts;
    const random = new Random(job.seed, party, round, 'dump');
    const sample = { isClaimed: false };
    // What an earlier attempt wrote of this round, or of later ones, may come from other weights.
    await this.#tolerantly(() => this.#remove((name) => Number(FILE_NAME.exec(name)![1]) >= round));
    const write = (step: number, probed: ProbedStep): Promise<void> =>
      this.#tolerantly(() => this.#write(round, step, probed));
    return {
      write,
      claim(loop, totalSteps) {
        if (sample.isClaimed || loop.model !== model || loop.data !== data) return [];
        sample.isClaimed = true;
        return sampleSteps(settings.steps, totalSteps, random);
      },
      async end() {
        if (sample.isClaimed) return;
        // A trainer that takes its steps out of sight is shown by the weights that it was given.
        const positions = Uint32Array.from(sampleSteps(settings.rows, data.rows, random), (row) => row - 1);
        await write(0, { model, weights, positions, parts: [positions.length], seeds: random });
      },
    };
  }

  async #write(round: number, step: number, probed: ProbedStep): Promise<void> {
    const { settings, probe, most } = this.parts;
    const positions = Array.from(probed.positions.subarray(0, settings.rows));
    const ids = (this.#ids ??= this.setup.ids());
    const whole = (value: number): Tensor => ({ dtype: 'int32', shape: [], data: Int32Array.of(value) });
    const pieces = await encodeNpz(
      new Map<string, NpzArray>([
        ['format_version', whole(FORMAT_VERSION)],
        ['round', whole(round)],
        ['step', whole(step)],
        ['id', positions.map((position) => ids?.[position] ?? String(position))],
        ...(await probe.run(probed)),
      ]),
    );
    const [name, size] = [`round-${padded(round)}-step-${padded(step)}.npz`, lengthOf(pieces)];
    if (size > most)
      throw new EntenteError(
        'job',
        `with its names and ids it takes ${size} bytes. Raise max_megabytes, or the policy's max_dump_megabytes.`,
      );
    const files = await this.#list();
    let excess = [...files.values()].reduce((total, bytes) => total + bytes, size) - most;
    const oldest: string[] = [];
    for (const [old, bytes] of files) {
      if (excess > 0) oldest.push(old);
      excess -= bytes;
    }
    await this.#remove((old) => oldest.includes(old));
    await writeAtomic(join(this.setup.folder, name), pieces);
    files.set(name, size);
  }

  async #list(): Promise<Map<string, number>> {
    if (this.#files) return this.#files;
    const { folder } = this.setup;
    await makeFolder(folder);
    await removeTempFiles(folder);
    const files = new Map<string, number>();
    for (const name of (await namesIn(folder)).filter((found) => FILE_NAME.test(found)).sort(inOrder))
      files.set(name, (await stat(join(folder, name))).size);
    return (this.#files = files);
  }

  async #remove(goes: (name: string) => boolean): Promise<void> {
    const files = await this.#list();
    for (const name of [...files.keys()].filter(goes)) {
      await rm(join(this.setup.folder, name), { force: true });
      files.delete(name);
    }
  }

  async #tolerantly(action: () => Promise<void>): Promise<void> {
    await action().catch((error: unknown) => {
      this.#files = undefined;
      this.setup.log.warn(`A step is missing from the dump: ${messageOf(error)}`);
    });
  }
}

function padded(number: number): string {
  return String(number).padStart(6, '0');
}

function inOrder(a: string, b: string): number {
  return a.localeCompare(b, 'en', { numeric: true });
}
