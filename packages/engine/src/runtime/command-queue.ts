import type { Backend, Command, Reply, Results } from './commands.js';
import { explained } from './failures.js';

interface Batch {
  readonly commands: Command[];
  readonly replies: Promise<Reply[]>;
  readonly submit: () => void;
}

/**
 * Sends a run together with the puts, fetches and releases around it, since a message to a thread costs about as much as
 * a small net's pass. A batch goes once the caller yields, or asks for a second run, which the first must not wait for.
 */
export class CommandQueue {
  #batch: Batch | undefined;

  constructor(private readonly backend: Backend) {}

  /** For a command whose reply says nothing. */
  add(command: Command): void {
    this.#batchFor(command).commands.push(command);
  }

  /** Its failure is no unhandled rejection. */
  request<C extends Command>(command: C): Promise<Results[C['type']]> {
    const { commands, replies } = this.#batchFor(command);
    const position = commands.push(command) - 1;
    return handled(
      replies.then((all) => {
        const reply = all[position];
        if (reply && 'failed' in reply) throw explained(reply);
        return reply as Results[C['type']];
      }),
    );
  }

  flush(): void {
    this.#batch?.submit();
    this.#batch = undefined;
  }

  #batchFor({ type }: Command): Batch {
    if (type === 'run' && this.#batch?.commands.some((earlier) => earlier.type === 'run')) this.flush();
    if (this.#batch) return this.#batch;
    const commands: Command[] = [];
    let submit!: () => void;
    const replies = new Promise<Reply[]>((resolve) => (submit = () => resolve(this.backend.submit(commands))));
    void Promise.resolve().then(() => this.flush());
    return (this.#batch = { commands, replies: handled(replies), submit });
  }
}

function handled<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => undefined);
  return promise;
}
