import {
  byteLengthOf,
  bytesOf,
  EntenteError,
  inPieces,
  SerialQueue,
  tensorFromBytes,
  type Tensor,
  type Tensors,
  type TensorSpec,
} from '#core';
import { GarbageCollector } from '#engine';
import { CHUNK_BYTES, filler, Link, NO_BYTES, type Frame, type LinkHandlers, type Receiver } from '#protocol';
import { free } from '#engine';

/** Room for a frame's message beside its chunk. */
const HEAD_BYTES = 1 << 12;
/** Smaller buffers may be parts of Node's shared pool. */
const OWN_MEMORY_BYTES = 1 << 16;

export interface Parcel<Message> {
  readonly message: Message;
  readonly tensors: Tensors;
  /** Whether its tensors are freed once they are sent. */
  readonly spent?: boolean;
}

/**
 * Either end of a stage's stream. Unlike a federation's, its transfers queue up and never replace each other. It
 * carries far more bytes than a session does, and collecting them as garbage would cost more than sending them.
 */
export class Channel<In, Out> extends Link<In, Out> {
  readonly #collector = new GarbageCollector();
  readonly #scratch = Buffer.allocUnsafe(CHUNK_BYTES + HEAD_BYTES);
  readonly #sending = new SerialQueue();

  constructor(
    private readonly duplex: ConstructorParameters<typeof Link>[0],
    handlers: LinkHandlers<In>,
  ) {
    super(duplex, handlers);
    // The link has listened first, and is done with the frame.
    duplex.on('data', ({ payload: data }: Frame<In>) => {
      this.#collect(data);
      const isLast = data.byteOffset + data.length === data.buffer.byteLength;
      if (data.length >= OWN_MEMORY_BYTES && isLast) free([{ data }]);
    });
  }

  /** Sends a parcel once it is ready and all before it have been sent. */
  enqueue(ready: Promise<Parcel<Out>>): void {
    ready.catch(() => undefined);
    void this.#sending.run(() =>
      ready.then((parcel) => this.#send(parcel)).catch((error: unknown) => this.close(error)),
    );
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

  async #send({ message, tensors, spent }: Parcel<Out>): Promise<void> {
    const parts = Array.from(tensors.values(), bytesOf);
    let unsent = parts.reduce((total, { length }) => total + length, 0);
    let header: Out | undefined = message;
    for (const payload of unsent === 0 ? [NO_BYTES] : inPieces(parts, CHUNK_BYTES)) {
      if (this.closed) return;
      unsent -= payload.length;
      const frame: Frame<Out> = { message: header, more: unsent > 0, payload, scratch: this.#scratch };
      header = undefined;
      await new Promise((resolve) => this.duplex.write(frame, resolve));
      this.#collect(payload);
    }
    if (spent) free(tensors.values());
  }

  /** gRPC leaves one copy of each chunk behind that cannot be freed from here. */
  #collect(data: Uint8Array): void {
    this.#collector.note(data.length);
    this.#collector.collectIfDue();
  }
}
