import { join } from 'node:path';
import {
  byteLengthOf,
  bytesPerValue,
  isFiniteTensor,
  tensorFromBytes,
  UNFINISHED,
  type Shape,
  type Tensor,
  type TensorSpec,
} from '#core';
import { filler } from '#protocol';
import { SpillFile } from './spill-file.js';

/** Uploads are checked, stored and read in windows of this size, which stay in the processor's cache. */
export const WINDOW_BYTES = 1 << 18;

/** Where one upload's bytes wait. */
interface Storage {
  /** Returns the space for these bytes; `keep` is called once it is filled. */
  space(offset: number, length: number): Uint8Array;
  keep(bytes: Uint8Array, offset: number): void;
  read(offset: number, length: number): Uint8Array;
  release(): void;
}

/** The tensors that one party sent, whole or on their way. */
export class Upload {
  readonly byteLength: number;
  /** Takes the next bytes. */
  readonly write: (bytes: Uint8Array) => void;
  /** The first tensor that holds NaN or an infinity. */
  notFinite: string | undefined;
  readonly #places = new Map<string, { spec: TensorSpec; offset: number }>();
  readonly #storage: Storage;

  constructor(specs: readonly TensorSpec[], allocate: (bytes: number) => Storage) {
    let end = 0;
    for (const spec of specs) {
      this.#places.set(spec.name, { spec, offset: end });
      // Aligned for every type, so that reading needs no copy.
      end += Math.ceil(byteLengthOf(spec) / 8) * 8;
    }
    this.byteLength = specs.reduce((sum, spec) => sum + byteLengthOf(spec), 0);
    this.#storage = allocate(end);
    this.write = filler(this.#windows());
  }

  /** Values `from` to `to` of a tensor, flat. The view is valid until the next read of any upload. */
  read(name: string, from = 0, to?: number): Tensor {
    const place = this.#places.get(name);
    if (!place) throw new RangeError(`The parties send no tensor named ${name}`);
    const { spec, offset } = place;
    const width = bytesPerValue(spec.dtype);
    const size = byteLengthOf(spec) / width;
    const length = (to ?? size) - from;
    if (!(from >= 0 && length >= 0 && from + length <= size)) throw new RangeError(`${name} has ${size} values`);
    return tensorFromBytes(spec.dtype, [length], this.#storage.read(offset + from * width, length * width));
  }

  /** A whole tensor, which outlasts the upload. */
  copy(name: string, shape: Shape): Tensor {
    const view = this.read(name);
    return { ...view, shape, data: view.data.slice() } as Tensor;
  }

  release(): void {
    this.#storage.release();
  }

  *#windows(): Generator<Uint8Array> {
    for (const { spec, offset } of this.#places.values()) {
      const total = byteLengthOf(spec);
      for (let done = 0; done < total; done += WINDOW_BYTES) {
        const window = this.#storage.space(offset + done, Math.min(WINDOW_BYTES, total - done));
        yield window;
        const values = tensorFromBytes(spec.dtype, [window.length / bytesPerValue(spec.dtype)], window);
        if (!isFiniteTensor(values)) this.notFinite ??= spec.name;
        this.#storage.keep(window, offset + done);
      }
    }
  }
}

/** Holds uploads in memory up to a budget and on disk beyond it, so memory does not grow with the parties. */
export class UploadStore {
  readonly #scratch = new Uint8Array(WINDOW_BYTES);
  readonly #files: SpillFile[] = [];
  /** Overwriting a file's cached pages is several times faster than filling new ones. */
  readonly #idleFiles: SpillFile[] = [];

  constructor(
    private readonly folder: string,
    private memoryLeft = 64 << 20,
  ) {}

  begin(specs: readonly TensorSpec[]): Upload {
    return new Upload(specs, (bytes) => (bytes <= this.memoryLeft ? this.#inMemory(bytes) : this.#onDisk()));
  }

  close(): void {
    this.#idleFiles.length = 0;
    for (const file of this.#files.splice(0)) file.close();
  }

  #inMemory(length: number): Storage {
    this.memoryLeft -= length;
    const bytes = new Uint8Array(length);
    const view = (offset: number, length: number): Uint8Array => bytes.subarray(offset, offset + length);
    return { space: view, read: view, keep: () => undefined, release: () => (this.memoryLeft += length) };
  }

  #onDisk(): Storage {
    const file = this.#idleFiles.pop() ?? this.#newFile();
    const window = new Uint8Array(WINDOW_BYTES);
    return {
      space: (_, length) => window.subarray(0, length),
      keep: (bytes, offset) => file.write(bytes, offset),
      read: (offset, length) =>
        file.read(length <= WINDOW_BYTES ? this.#scratch.subarray(0, length) : new Uint8Array(length), offset),
      release: () => this.#idleFiles.push(file),
    };
  }

  #newFile(): SpillFile {
    const file = new SpillFile(join(this.folder, `upload-${this.#files.length}${UNFINISHED}`));
    this.#files.push(file);
    return file;
  }
}
