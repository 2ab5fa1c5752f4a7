import type { Tensors } from '#core';
import type { Executable, Executor } from './executor.js';
import { Variables } from './variables.js';

/** A compiled graph. */
export interface Program {
  /** Runs it. Tensors that it does not need are ignored. It blocks the thread until it is done. */
  run(inputs: Tensors): Promise<Tensors>;
  /** Frees its memory now, rather than when the runtime closes. */
  release(): Promise<void>;
  /** @internal For runs on the handles of the runtime's executor. */
  readonly executable: Executable;
}

/** Each of its runs puts all inputs and fetches all outputs. */
export function programOf(executor: Executor, executable: Executable): Program {
  const returns = executable.outputs.map(({ name }) => name);
  return {
    executable,
    run: async (feeds) => (await new Variables(executor).run(executable, { feeds, returns })).tensors,
    release() {
      executor.release([executable]);
      return executor.synchronize();
    },
  };
}
