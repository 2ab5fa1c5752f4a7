// The messages between a client and its script: a length (uint32, little-endian), that much JSON, then raw tensors.
import type { Socket } from 'node:net';
import { bytesOf, zeros, type Tensors, type TensorSpec } from '#core';
import { free } from '#engine';
import { NO_BYTES } from '#protocol';

const LONGEST_HEADER_BYTES = 16 << 20;

export class ScriptChannel {
  readonly #chunks: AsyncIterator<Buffer, undefined>;
  #chunk: Uint8Array = NO_BYTES;
  #rest: Uint8Array = NO_BYTES;

  constructor(private readonly socket: Socket) {
    // Whoever reads hears of it.
    socket.on('error', () => undefined);
    this.#chunks = socket[Symbol.asyncIterator]() as AsyncIterator<Buffer, undefined>;
  }

  /** The tensors are written from their own memory, so they must stay as they are until the script has answered. */
  send(header: object, groups: readonly Tensors[] = []): void {
    const json = Buffer.from(JSON.stringify(header));
    const length = Buffer.alloc(4);
    length.writeUInt32LE(json.length);
    this.socket.cork();
    this.socket.write(Buffer.concat([length, json]));
    for (const group of groups) for (const tensor of group.values()) this.socket.write(bytesOf(tensor));
    this.socket.uncork();
  }

  /** The next message's JSON text. Like `tensors`, it rejects with a `ChannelClosed` if the script has gone. */
  async header(): Promise<string> {
    const length = (await this.#fill(Buffer.alloc(4))).readUInt32LE();
    if (length > LONGEST_HEADER_BYTES) throw new RangeError('its message is too long');
    return (await this.#fill(Buffer.alloc(length))).toString();
  }

  async tensors(specs: readonly TensorSpec[]): Promise<Tensors> {
    const tensors = new Map(specs.map(({ name, dtype, shape }) => [name, zeros(dtype, shape)]));
    for (const tensor of tensors.values()) await this.#fill(bytesOf(tensor));
    return tensors;
  }

  close(): void {
    this.socket.destroy();
  }

  async #fill<Bytes extends Uint8Array>(into: Bytes): Promise<Bytes> {
    for (let done = 0; done < into.length;) {
      if (this.#rest.length === 0) {
        const next = await this.#chunks.next().catch(() => undefined);
        if (!next?.value) throw new ChannelClosed();
        this.#rest = this.#chunk = next.value;
      }
      const part = this.#rest.subarray(0, into.length - done);
      into.set(part, done);
      done += part.length;
      this.#rest = this.#rest.subarray(part.length);
      // Left to the collector, read chunks pile up to tens of megabytes. A small one may share Buffer's pool.
      if (this.#rest.length === 0 && this.#chunk.length === this.#chunk.buffer.byteLength)
        free([{ data: this.#chunk }]);
    }
    return into;
  }
}

export class ChannelClosed extends Error {}
