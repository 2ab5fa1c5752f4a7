import type { Tensor, Tensors } from '#core';
import { GarbageCollector, type Program } from '#engine';

/** A call into the runtime blocks the thread and holds its rows in memory, so it is kept within these. */
const CALL_MILLISECONDS = 120;
const CALL_VALUES = 2 ** 20;

/** Runs a compiled loop in calls of as many steps as fit. Grouping never changes a result. */
export class Pacer {
  readonly #most: number;
  #steps = 1;

  constructor(
    private readonly program: Program,
    valuesPerStep: number,
    private readonly collector = new GarbageCollector(),
  ) {
    this.#most = Math.ceil(CALL_VALUES / valuesPerStep);
  }

  /** How many steps the next call should take at most. */
  get steps(): number {
    return Math.min(this.#steps, this.#most);
  }

  /** `rows` hold the rows of all the steps, one after the other. They are added to `inputs`. */
  async call(inputs: Map<string, Tensor>, rows: Tensors, steps: number): Promise<Tensors> {
    for (const [name, tensor] of rows)
      inputs.set(name, { ...tensor, shape: [steps, tensor.shape[0]! / steps, ...tensor.shape.slice(1)] });
    const began = performance.now();
    const outputs = await this.program.run(inputs);
    const milliseconds = performance.now() - began;
    this.#steps = Math.max(1, Math.floor((steps * CALL_MILLISECONDS) / milliseconds));
    this.collector.note([...rows.values(), ...outputs.values()], milliseconds);
    return outputs;
  }

  /** Call it between calls, once the last one's tensors are out of reach. */
  tidy(): void {
    this.collector.collectIfDue();
  }
}
