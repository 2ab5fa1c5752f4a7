import { EntenteError, parseSettings, seconds } from '#core';
import { ScriptError } from './error.js';
import type { ScriptReply, ScriptTask } from './messages.js';
import { ScriptProcess, type ScriptOptions } from './script-process.js';

/** For one task. A script that is killed for memory may well get through, and one that throws will not. */
const MOST_RESTARTS = 2;

/** A party's script, which is started when it is first needed and again when it dies or hangs. */
export class Script {
  #process: ScriptProcess | undefined;

  constructor(
    private readonly options: ScriptOptions,
    private readonly restarts = MOST_RESTARTS,
  ) {}

  async start(signal: AbortSignal): Promise<void> {
    await this.#attempt(signal, () => Promise.resolve());
  }

  async perform(task: ScriptTask, signal: AbortSignal): Promise<ScriptReply> {
    // What it gave to `connect` is usually its live model, and starting weights leave unmasked.
    if (task.kind === 'initial' && this.#process?.hasHadTask) {
      await this.#process.stop();
      this.#process = undefined;
    }
    return this.#attempt(signal, (process) => process.perform(task, signal));
  }

  lastLines(): string {
    return this.#process?.output.lastLines() ?? '';
  }

  async finish(): Promise<void> {
    await this.#process?.finish();
  }

  async stop(): Promise<void> {
    await this.#process?.stop();
  }

  async #attempt<T>(signal: AbortSignal, action: (process: ScriptProcess) => Promise<T>): Promise<T> {
    for (let restarts = 0; ; restarts++) {
      try {
        return await action((this.#process ??= await ScriptProcess.start(this.options, signal)));
      } catch (error) {
        this.#process = undefined;
        signal.throwIfAborted();
        if (!(error instanceof ScriptError && error.mayPass) || restarts === this.restarts) throw error;
        this.options.log.warn(`The script ${error.fault}. It is started again (${restarts + 1} of ${this.restarts}).`);
      }
    }
  }
}

export function checkScriptOptions({
  run,
  runTimeout,
}: {
  run?: string | undefined;
  runTimeout?: number | undefined;
}): void {
  parseSettings(seconds.optional(), runTimeout, 'runTimeout', 'usage');
  if (run === undefined && runTimeout !== undefined)
    throw new EntenteError('usage', "--run-timeout is for a party's own script. Give --run, or leave it out.");
  if (run?.trim() === '')
    throw new EntenteError('usage', '--run is empty. Give a command, such as --run "python train.py".');
  if (run !== undefined && process.platform === 'win32')
    throw new EntenteError('usage', '--run needs Linux or macOS. On Windows, run the client under WSL.');
}
