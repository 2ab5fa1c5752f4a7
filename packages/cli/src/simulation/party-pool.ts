import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { EntenteError, isNetJob, jobForParty, packagePath, type CommonJob, type Job, type Logger } from '#core';
import type { Profile } from '#engine';
import type { ChildRequest, PartyOptions, ChildMessage } from './messages.js';

/** Beyond this many parties, or one to a core if that is more, they share processes. */
const MOST_PROCESSES = 16;

interface PoolOptions {
  /** How many workers a pipeline gets. By default it is what its cuts need, or 1 if they are to be measured. */
  readonly workers?: number | undefined;
  /** Where each party's time is noted. */
  readonly trace?: { of(party: string): Profile } | undefined;
}

interface Running {
  readonly child: ChildProcess;
  readonly log: Logger;
  readonly profile: Profile | undefined;
  readonly resolve: (address: string) => void;
  readonly reject: (error: Error) => void;
}

/** The processes in which a simulation's parties run, and their workers. */
export class PartyPool {
  readonly #children: ChildProcess[] = [];
  readonly #hosts: ChildProcess[];
  /** Their addresses. Worker K runs stage K + 1 for every party. */
  readonly #workers: Promise<string>[] = [];
  readonly #running = new Map<number, Running>();
  #requests = 0;
  #parties = 0;

  /** Starts the parties' processes at once, so that they load while the server does. */
  constructor(
    parties: number,
    private readonly pluginModules: readonly string[],
    private readonly options: PoolOptions = {},
  ) {
    const length = Math.min(parties, Math.max(MOST_PROCESSES, availableParallelism()));
    this.#hosts = Array.from({ length }, () => this.#fork());
  }

  /** Runs one party to the end of its run. */
  async run(job: CommonJob, options: PartyOptions & { readonly target: { name: string } }, log: Logger): Promise<void> {
    const child = this.#hosts[this.#parties++ % this.#hosts.length]!;
    const { device, threads, target } = options;
    const needed = isNetJob(job) ? this.#workersFor(job, target.name) : 0;
    while (this.#workers.length < needed) {
      const worker = { listen: '127.0.0.1:0', security: { insecure: true }, maxStages: 1e9, device, threads } as const;
      this.#workers.push(this.#request({ worker }, { child: this.#fork(), log, profile: undefined }));
    }
    const addresses = await Promise.all(this.#workers.slice(0, needed));
    // Loaded only now, so that the parties' processes start first.
    const admitted = { ...target, pass: (await import('#server')).SIMULATION_PASS };
    const party = {
      ...options,
      target: admitted,
      workers: addresses.map((address) => ({ address, insecure: true }) as const),
    };
    const profile = this.options.trace?.of(target.name);
    await this.#request({ party, profiled: profile !== undefined }, { child, log, profile });
  }

  async close(): Promise<void> {
    const alive = this.#children.filter(
      ({ pid, exitCode, signalCode }) => pid !== undefined && (exitCode ?? signalCode) === null,
    );
    // One may be deep in a computation that nobody needs any more, and a party's state survives a kill.
    await Promise.all(alive.filter((child) => child.kill('SIGKILL')).map((child) => once(child, 'exit')));
  }

  #workersFor(job: Job, party: string): number {
    const { name, cuts } = jobForParty(job, party).trainer;
    const { workers } = this.options;
    // A plugin's trainer may be built on `openPipeline`.
    if (name !== 'pipeline' && cuts === undefined) return 0;
    // A search's configurations may have other cuts than the job's.
    if (!Array.isArray(cuts) || (job.search && workers !== undefined)) return workers ?? 1;
    return Math.min(cuts.length, workers ?? Infinity);
  }

  #fork(): ChildProcess {
    // What a plugin prints must not mix with the results on standard output.
    const child = fork(packagePath('dist/cli/src/simulation/party-process.js'), this.pluginModules, {
      stdio: ['ignore', 2, 2, 'ipc'],
    });
    child.on('message', (report: ChildMessage) => this.#hear(report));
    child.on('error', (error) => this.#lose(child, error.message));
    child.on('exit', (code, signal) => this.#lose(child, signal ?? `exit code ${String(code)}`));
    this.#children.push(child);
    return child;
  }

  #request(task: ChildRequest['task'], place: Omit<Running, 'resolve' | 'reject'>): Promise<string> {
    const id = this.#requests++;
    return new Promise((resolve, reject) => {
      this.#running.set(id, { ...place, resolve, reject });
      place.child.send({ id, task } satisfies ChildRequest);
    });
  }

  #hear(report: ChildMessage): void {
    const running = this.#running.get(report.id);
    if (report.type === 'log') running?.log[report.level](report.message);
    else if (report.type === 'span') running?.profile?.add(report.span);
    else {
      this.#running.delete(report.id);
      if (report.type === 'done') running?.resolve(report.address);
      else running?.reject(new EntenteError(report.code ?? 'failed', report.message));
    }
  }

  /** Nobody is there to start a worker again, so its parties do not wait for it. */
  #lose(child: ChildProcess, cause: string): void {
    const isWorker = !this.#hosts.includes(child);
    for (const [id, running] of this.#running) {
      if (running.child !== child && !isWorker) continue;
      const message = `${isWorker ? "a worker's" : 'its'} process ended (${cause}). Run the same command again to resume.`;
      this.#hear({ type: 'failed', id, code: 'stopped', message });
    }
  }
}
