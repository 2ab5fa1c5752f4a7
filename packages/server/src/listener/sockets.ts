import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';

/**
 * Open connections of one kind, up to a limit. The oldest makes room, so that no number of idle or slow ones keeps a
 * newcomer out, or uses up the process's descriptors.
 */
export class BoundedSockets {
  /** Oldest first. */
  readonly #sockets = new Set<Socket>();
  readonly #most: number;

  constructor(most: number) {
    this.#most = withinDescriptors(most);
  }

  add(socket: Socket): void {
    if (this.#sockets.has(socket) || socket.destroyed) return;
    const [oldest] = this.#sockets;
    if (oldest && this.#sockets.size >= this.#most && this.#sockets.delete(oldest)) oldest.destroy();
    this.#sockets.add(socket.once('close', () => this.#sockets.delete(socket)));
  }

  /** Keeps the socket open, and no longer counts it. */
  release(socket: Socket): void {
    this.#sockets.delete(socket);
  }

  [Symbol.iterator](): Iterator<Socket> {
    return this.#sockets.values();
  }
}

/** At most a quarter of what the process may open. Node has no call for that limit, and only Linux shows it. */
export function withinDescriptors(most: number): number {
  const limits = process.platform === 'linux' ? readFileSync('/proc/self/limits', 'utf8') : '';
  return Math.min(most, Math.floor(Number(/^Max open files +(\d+)/m.exec(limits)?.[1] ?? Infinity) / 4));
}
