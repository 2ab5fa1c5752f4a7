import { byteLengthOf, bytesOf, EntenteError, filler, Link, tensorFromBytes } from '#core';
import type { LinkHandlers, Receiver, Tensor, Tensors, TensorSpec } from '#core';
import { Sweeper } from '#trainers';

/** Either end of a stage's stream. Unlike a federation's, its transfers queue up and never replace each other. */
export class Channel<In, Out> extends Link<In, Out> {
  readonly #sweeper = new Sweeper();
  #sending: Promise<unknown> = Promise.resolve();

  constructor(stream: ConstructorParameters<typeof Link>[0], handlers: LinkHandlers<In>) {
    super(stream, handlers);
  }

  /** `message` is sent once it is ready and all before it have been, with the bytes of its tensors. */
  enqueue(ready: Promise<{ message: Out; tensors: Tensors }>): void {
    ready.catch(() => undefined);
    const send = async (): Promise<void> => {
      const { message, tensors } = await ready;
      const began = performance.now();
      await this.send(message, Array.from(tensors.values(), bytesOf));
      this.#sweeper.note(tensors.values(), performance.now() - began);
      this.#sweeper.sweepIfDue();
    };
    this.#sending = this.#sending.then(send).catch((error: unknown) => this.close(error));
  }

  /** Takes in the tensors that follow a message. Each has its memory to itself. */
  receiver(specs: readonly TensorSpec[], take: (tensors: Tensors) => void): Receiver {
    // Every byte is written before anyone sees it.
    const spaces = specs.map((spec) => new Uint8Array(Buffer.allocUnsafeSlow(byteLengthOf(spec)).buffer));
    const tensorAt = ({ name, dtype, shape }: TensorSpec, i: number): [string, Tensor] => [
      name,
      tensorFromBytes(dtype, shape, spaces[i]!),
    ];
    return {
      byteLength: spaces.reduce((total, { length }) => total + length, 0),
      write: filler(spaces),
      finish: () => take(new Map(specs.map(tensorAt))),
      abandon: () =>
        this.close(new EntenteError('protocol', "A message's tensors do not have the size that it gives.")),
    };
  }
}
