import type { Tensor, Tensors } from '#core';
import type { Executable, Executor, Handle, Handles } from './executor.js';
import type { Interval } from './profile.js';

/** What one run takes and gives beside the variables. */
export interface Call {
  /** Held for this run alone. They come before variables of the same name. */
  readonly feeds?: Tensors;
  /** Where inputs are looked for last, in this order. */
  readonly others?: readonly Variables[];
  /** The outputs to return, of those that the graph has. All others are assigned to variables. */
  readonly returns?: readonly string[];
}

/** What a run returned, and when it ran. */
export interface CallResult extends Interval {
  readonly tensors: Tensors;
}

/**
 * Named tensors that stay with an executor from run to run, such as weights. Assigning to a name releases its last
 * value. Each method takes effect when it is called, so none has to be awaited before the next.
 */
export class Variables {
  readonly #handles = new Map<string, Handle>();

  constructor(private readonly executor: Executor) {}

  /** See `Executor.put`. */
  put(tensors: Tensors, options?: { readonly transfer: boolean }): this {
    this.#assign(this.executor.put(tensors, options));
    return this;
  }

  async run(executable: Executable, { feeds, others = [], returns = [] }: Call = {}): Promise<CallResult> {
    const { executor } = this;
    const needed = new Map<string, Tensor>();
    for (const { name } of executable.inputs) {
      const tensor = feeds?.get(name);
      if (tensor) needed.set(name, tensor);
    }
    const fed = executor.put(needed);
    const get = (name: string): Handle | undefined => {
      let handle = fed.get(name) ?? this.#handles.get(name);
      for (const other of others) handle ??= other.#handles.get(name);
      return handle;
    };
    let execution;
    try {
      execution = executor.run(executable, { get });
    } finally {
      executor.release(fed.values());
    }
    const returned = new Map<string, Handle>();
    for (const name of returns) if (execution.outputs.has(name)) returned.set(name, execution.outputs.get(name)!);
    this.#assign(execution.outputs, returned);
    const fetched = executor.fetch(returned, { release: true });
    const [{ began, ended }, tensors] = await Promise.all([execution.done, fetched]);
    return { began, ended, tensors };
  }

  /** The values of these variables, in this order. */
  fetch(names: Iterable<string>): Promise<Tensors> {
    return this.executor.fetch(new Map(Array.from(names, (name) => [name, this.#handles.get(name)!])));
  }

  /** Like `fetch`, but the variables are gone afterwards, which can save a copy. */
  take(names: Iterable<string>): Promise<Tensors> {
    return this.executor.fetch(taken(this.#handles, names), { release: true });
  }

  /** Hands these variables, by default all, to others of the same executor. */
  moveTo(target: Variables, names: Iterable<string> = [...this.#handles.keys()]): void {
    target.#assign(taken(this.#handles, names));
  }

  /** Releases all. */
  clear(): void {
    this.executor.release(this.#handles.values());
    this.#handles.clear();
  }

  #assign(handles: Handles, except?: Handles): void {
    const replaced: Handle[] = [];
    handles.forEach((handle, name) => {
      if (except?.has(name)) return;
      const last = this.#handles.get(name);
      if (last) replaced.push(last);
      this.#handles.set(name, handle);
    });
    this.executor.release(replaced);
  }
}

/** Removes those of these names that it has, and gives them. */
function taken(handles: Map<string, Handle>, names: Iterable<string>): Handles {
  const found = new Map<string, Handle>();
  for (const name of names) {
    const handle = handles.get(name);
    if (handle) found.set(name, handle);
    handles.delete(name);
  }
  return found;
}
