import type { Readable, Writable } from 'node:stream';
import { inPieces } from '#core';
import { NO_BYTES, type Frame } from './protocol.js';

/** A peer that sends nothing for this many heartbeats is taken for gone. */
const MISSED_BEATS = 6;

export const CHUNK_BYTES = 1 << 20;
/** Enough for a frame without a message. */
const FRAME_HEAD_BYTES = 16;

/** Takes the bytes that follow a message. Exactly one of `finish` and `abandon` is called. */
export interface Receiver {
  readonly byteLength: number;
  /** `bytes` is a view that is valid only during the call. */
  write(bytes: Uint8Array): void;
  finish(): void;
  abandon(reason: 'interrupted' | 'wrong-size'): void;
}

export interface LinkHandlers<In> {
  /** Returns where the message's tensors go. Without a receiver they are dropped. */
  message(message: In): Receiver | undefined;
  /** Called once, with what broke the stream or what a handler threw. */
  closed(error?: unknown): void;
}

/** Either end of a session's stream: messages, tensors in chunks, and heartbeats. */
export class Link<In, Out> {
  bytesSent = 0;
  bytesReceived = 0;
  /** When the peer last sent anything, in milliseconds since 1970. */
  heardAt = Date.now();
  #incoming: { receiver: Receiver; missing: number } | undefined;
  #outgoing: { interrupt?: () => void } | undefined;
  #heartbeat: NodeJS.Timeout | undefined;
  #silentBeats = 0;
  #closed = false;

  constructor(
    private readonly stream: Pick<Readable, 'on'> & Pick<Writable, 'write' | 'writableLength'>,
    private readonly handlers: LinkHandlers<In>,
  ) {
    stream.on('data', (frame: Frame<In>) => {
      try {
        if (!this.#closed) this.#receive(frame);
      } catch (error) {
        this.close(error);
      }
    });
    stream.on('error', (error) => this.close(error));
    for (const event of ['end', 'cancelled', 'close']) stream.on(event, () => this.close());
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** Keeps proxies from seeing an idle link, and closes one that has gone silent. */
  beatEvery(seconds: number): void {
    clearInterval(this.#heartbeat);
    if (this.#closed) return;
    // Beats are counted, not timed, so time in which this process was busy is not held against the peer.
    this.#heartbeat = setInterval(() => {
      if (++this.#silentBeats > MISSED_BEATS) this.close(new Error(`it was silent for ${MISSED_BEATS} heartbeats`));
      else if (this.stream.writableLength === 0) this.post(undefined);
    }, seconds * 1000);
  }

  /** Sends a message that has no tensors. It may overtake the rest of a transfer. */
  post(message: Out | undefined): void {
    if (!this.#closed) this.stream.write({ message, more: false, payload: NO_BYTES } satisfies Frame<Out>);
  }

  /** Sends a message and its tensors' bytes, ending any earlier transfer. False if it was itself cut short. */
  async send(message: Out, parts: readonly Uint8Array[], chunkBytes = CHUNK_BYTES): Promise<boolean> {
    this.stopSending();
    const transfer: { interrupt?: () => void } = {};
    this.#outgoing = transfer;
    let unsent = parts.reduce((sum, part) => sum + part.length, 0);
    let header: Out | undefined = message;
    // A stream encodes a frame only once the one before has been written, so they can share this.
    const scratch = unsent > chunkBytes ? Buffer.allocUnsafe(chunkBytes + FRAME_HEAD_BYTES) : undefined;
    for (const payload of unsent === 0 ? [NO_BYTES] : inPieces(parts, chunkBytes)) {
      if (this.#closed || this.#outgoing !== transfer) return false;
      unsent -= payload.length;
      this.bytesSent += payload.length;
      const frame: Frame<Out> = { message: header, more: unsent > 0, payload, scratch };
      header = undefined;
      if (!frame.more) this.stream.write(frame);
      else await new Promise<void>((resolve) => this.stream.write(frame, (transfer.interrupt = () => resolve())));
    }
    return true;
  }

  stopSending(): void {
    this.#outgoing?.interrupt?.();
    this.#outgoing = undefined;
  }

  /** Stops reading and writing. Ending the stream itself is left to the `closed` handler. */
  close(error?: unknown): void {
    if (this.#closed) return;
    this.#closed = true;
    clearInterval(this.#heartbeat);
    this.stopSending();
    this.#takeIncoming()?.abandon('interrupted');
    this.handlers.closed(error);
  }

  #receive({ message, more, payload }: Frame<In>): void {
    this.#silentBeats = 0;
    this.heardAt = Date.now();
    this.bytesReceived += payload.length;
    const receiver = message === undefined ? undefined : this.handlers.message(message);
    if (!receiver && !more && payload.length === 0) return;
    if (message !== undefined) {
      this.#takeIncoming()?.abandon('interrupted');
      this.#incoming = receiver && { receiver, missing: receiver.byteLength };
    }
    if (!this.#incoming) return;
    const missing = (this.#incoming.missing -= payload.length);
    if (more ? missing <= 0 : missing !== 0) {
      this.#takeIncoming()?.abandon('wrong-size');
      return;
    }
    this.#incoming.receiver.write(payload);
    if (!more) this.#takeIncoming()?.finish();
  }

  #takeIncoming(): Receiver | undefined {
    const receiver = this.#incoming?.receiver;
    this.#incoming = undefined;
    return receiver;
  }
}

/** Returns a function that copies the bytes it is given into `targets`, one after another. */
export function filler(targets: Iterable<Uint8Array>): (bytes: Uint8Array) => void {
  const queue = targets[Symbol.iterator]();
  let space: Uint8Array = NO_BYTES;
  // Asking for the next target as soon as one is full lets a generator act on it.
  const advance = (): void => {
    while (space.length === 0) {
      const next = queue.next();
      if (next.done) return;
      space = next.value;
    }
  };
  return (bytes) => {
    advance();
    for (let rest = bytes; rest.length > 0 && space.length > 0;) {
      const length = Math.min(rest.length, space.length);
      space.set(rest.subarray(0, length));
      [space, rest] = [space.subarray(length), rest.subarray(length)];
      advance();
    }
  };
}
