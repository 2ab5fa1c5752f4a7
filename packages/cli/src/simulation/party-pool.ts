import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { EntenteError, type Logger } from '#core';
import type { Order, Report } from './messages.js';

/** Beyond this many parties, or one to a core if that is more, they share processes. */
const MOST_PROCESSES = 16;

interface Running {
  readonly child: ChildProcess;
  readonly log: Logger;
  readonly resolve: () => void;
  readonly reject: (error: Error) => void;
}

/** The processes in which a simulation's parties run. */
export class PartyPool {
  readonly #children: ChildProcess[];
  readonly #running = new Map<number, Running>();
  #orders = 0;

  /** Starts them at once, so that they load while the server does. */
  constructor(parties: number, pluginModules: readonly string[]) {
    const length = Math.min(parties, Math.max(MOST_PROCESSES, availableParallelism()));
    this.#children = Array.from({ length }, () => {
      // What a plugin prints must not mix with the results on standard output.
      const child = fork(new URL('party-process.js', import.meta.url), pluginModules, {
        stdio: ['ignore', 2, 2, 'ipc'],
      });
      child.on('message', (report: Report) => this.#hear(report));
      child.on('error', (error) => this.#lose(child, error.message));
      child.on('exit', (code, signal) => this.#lose(child, signal ?? `exit code ${String(code)}`));
      return child;
    });
  }

  /** Runs one party to the end of its run. */
  run(options: Order['options'], log: Logger): Promise<void> {
    const id = this.#orders++;
    const child = this.#children[id % this.#children.length]!;
    return new Promise((resolve, reject) => {
      this.#running.set(id, { child, log, resolve, reject });
      child.send({ id, options } satisfies Order);
    });
  }

  async close(): Promise<void> {
    const alive = this.#children.filter(
      ({ pid, exitCode, signalCode }) => pid !== undefined && (exitCode ?? signalCode) === null,
    );
    // One may be deep in a computation that nobody needs any more, and a party's state survives a kill.
    await Promise.all(alive.filter((child) => child.kill('SIGKILL')).map((child) => once(child, 'exit')));
  }

  #hear(report: Report): void {
    const running = this.#running.get(report.id);
    if (report.type === 'log') {
      running?.log[report.level](report.message);
      return;
    }
    this.#running.delete(report.id);
    if (report.type === 'done') running?.resolve();
    else running?.reject(new EntenteError(report.code ?? 'failed', report.message));
  }

  #lose(child: ChildProcess, cause: string): void {
    for (const [id, running] of this.#running) {
      if (running.child !== child) continue;
      this.#hear({
        type: 'failed',
        id,
        code: 'stopped',
        message: `its process ended (${cause}). Run the same command again to resume.`,
      });
    }
  }
}
