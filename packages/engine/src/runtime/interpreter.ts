import type * as ort from 'onnxruntime-node';
import type { Tensor } from '#core';
import type { Command, Failure, GraphFile, Reply, Request } from './commands.js';
import { copyOf, free } from './memory.js';
import { clock } from './profile.js';
import { SharedSessions, type Lease } from './shared-sessions.js';

type CompiledGraph = Omit<GraphFile, 'bytes'> & { readonly session: Lease };

/** Carries out commands on ONNX Runtime, and holds their tensors and graphs. Await each command before the next. */
export class Interpreter {
  readonly #sessions = new SharedSessions();
  readonly #graphs = new Map<number, CompiledGraph | Failure>();
  /**
   * Each is in a slot that is emptied on release. A long-lived Map leaves its outgrown tables in the old generation,
   * where they would keep spent tensors alive until the next full collection.
   */
  readonly #tensors = new Map<number, { value: Tensor | Failure | undefined }>();

  /** If it `ownsMemory`, nothing else sees its tensors: it frees them when they are released, and hands out copies. */
  constructor(
    private readonly library: typeof ort,
    private readonly options: ort.InferenceSession.SessionOptions,
    private readonly ownsMemory: boolean,
  ) {}

  async execute(command: Command): Promise<Reply> {
    const began = clock();
    const result = (await this.#execute(command)) ?? [];
    return 'failed' in result ? result : { tensors: result, began, ended: clock() };
  }

  /** Frees every graph. */
  close(): Promise<void> {
    return this.#release([...this.#graphs.keys()]);
  }

  async #execute(command: Command): Promise<Tensor[] | Failure | undefined> {
    switch (command.type) {
      case 'put':
        command.ids.forEach((id, i) => this.#tensors.set(id, { value: command.tensors[i] }));
        return undefined;
      case 'compile':
        return this.#compile(command.id, command.file);
      case 'run': {
        const made = await this.#run(command);
        command.outputs.forEach((id, i) => this.#tensors.set(id, { value: 'failed' in made ? made : made[i] }));
        return 'failed' in made ? made : undefined;
      }
      case 'fetch':
        return this.#fetch(command);
      case 'release':
        await this.#release(command.ids);
        return undefined;
    }
  }

  async #compile(id: number, { bytes, ...names }: GraphFile): Promise<Failure | undefined> {
    try {
      const session = await this.#sessions.lease(bytes, () =>
        this.library.InferenceSession.create(bytes, this.options),
      );
      this.#graphs.set(id, { ...names, session });
      return undefined;
    } catch (cause) {
      const failure: Failure = { failed: 'compile', cause };
      this.#graphs.set(id, failure);
      return failure;
    }
  }

  async #run(request: Extract<Request, { type: 'run' }>): Promise<Tensor[] | Failure> {
    const [graph, inputs] = [this.#graphs.get(request.graph)!, this.#find(request.inputs)];
    if ('failed' in graph) return graph;
    if ('failed' in inputs) return inputs;
    try {
      const feeds: Record<string, ort.Tensor> = {};
      inputs.forEach(({ dtype, data, shape }, i) => {
        feeds[graph.inputs[i]!] = new this.library.Tensor(dtype, data, shape);
      });
      const results = await graph.session.run(feeds, { logSeverityLevel: 4 });
      return graph.outputs.map((name) => {
        const { type, dims, data } = results[name]!;
        return { dtype: type, shape: dims, data } as Tensor;
      });
    } catch (cause) {
      return { failed: 'run', cause };
    }
  }

  async #fetch({ ids, release }: Extract<Request, { type: 'fetch' }>): Promise<Tensor[] | Failure> {
    const found = this.#find(ids);
    if ('failed' in found) {
      if (release) await this.#release(ids);
      return found;
    }
    if (!release) return this.ownsMemory ? found.map(copyOf) : found;
    for (const id of ids) this.#remove(id);
    return found;
  }

  #find(ids: readonly number[]): Tensor[] | Failure {
    const found = ids.map((id) => this.#tensors.get(id)!.value!);
    return found.find((entry) => 'failed' in entry) ?? (found as Tensor[]);
  }

  #remove(id: number): Tensor | Failure | undefined {
    const slot = this.#tensors.get(id);
    if (!slot) return undefined;
    const { value } = slot;
    slot.value = undefined;
    this.#tensors.delete(id);
    return value;
  }

  async #release(ids: readonly number[]): Promise<void> {
    const spent: Tensor[] = [];
    for (const id of ids) {
      const entry = this.#remove(id) ?? this.#graphs.get(id);
      this.#graphs.delete(id);
      if (entry && 'data' in entry) spent.push(entry);
      if (entry && 'session' in entry) await entry.session.release();
    }
    if (this.ownsMemory) free(spent);
  }
}
