import { byteLengthOf, type Tensor, type Tensors, type TensorSpec } from '#core';
import { GarbageCollector, type Executable } from '#engine';

/** A call into the runtime blocks the thread and holds its rows in memory, so it is kept within these. */
const CALL_MILLISECONDS = 120;
const CALL_VALUES = 2 ** 20;

/** Runs a compiled loop in calls of as many steps as fit. Grouping never changes a result. */
export class Pacer {
  readonly #most: number;
  /** Of the carried tensors, whose last values each call leaves as garbage. The outputs of single steps are few numbers. */
  readonly #stateBytes: number;
  #steps = 1;

  constructor(
    private readonly executable: Executable,
    valuesPerStep: number,
    private readonly collector = new GarbageCollector(),
  ) {
    this.#most = Math.ceil(CALL_VALUES / valuesPerStep);
    const carried = executable.outputs.filter(({ shape }) => shape.every((length) => typeof length === 'number'));
    this.#stateBytes = carried.reduce((bytes, port) => bytes + byteLengthOf(port as TensorSpec), 0);
  }

  /** How many steps the next call should take at most. */
  get steps(): number {
    return Math.min(this.#steps, this.#most);
  }

  /** Times `run`, and gives it `rows` as a slice for each step. They hold those of all the steps, one after the other. */
  async call<T>(
    rows: Tensors,
    steps: number,
    run: (executable: Executable, sliced: Tensors) => Promise<T>,
  ): Promise<T> {
    const sliced = new Map<string, Tensor>();
    for (const [name, tensor] of rows)
      sliced.set(name, { ...tensor, shape: [steps, tensor.shape[0]! / steps, ...tensor.shape.slice(1)] });
    const began = performance.now();
    const result = await run(this.executable, sliced);
    const milliseconds = performance.now() - began;
    this.#steps = Math.max(1, Math.floor((steps * CALL_MILLISECONDS) / milliseconds));
    let bytes = this.#stateBytes;
    for (const { data } of rows.values()) bytes += data.byteLength;
    this.collector.note(bytes, milliseconds);
    return result;
  }

  /** Call it between calls, once the last one's tensors are out of reach. */
  tidy(): void {
    this.collector.collectIfDue();
  }
}
