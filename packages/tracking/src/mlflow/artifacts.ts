import type { TrackedFile } from '../tracker.js';
import { tagFor } from './limits.js';
import type { RemoteRun } from './remote-run.js';
import { Refusal } from './rest.js';

const PROXY_PATH = '/api/2.0/mlflow-artifacts/artifacts';
/** A line for each file that was uploaded: its version, a space and its name. */
const FILES_TAG = 'entente.files';
/** After a file of this size the tag is brought up to date at once, so that it is never sent twice. */
const LARGE_BYTES = 1 << 20;

/** Where a run's artifacts are uploaded, if the server passes them on. The model and the credentials go to no other host. */
export function proxyUrlOf(artifactUri: string, serverUrl: string): string | undefined {
  if (!URL.canParse(artifactUri)) return undefined;
  const [store, server] = [new URL(artifactUri), new URL(serverUrl)];
  if (store.host !== '' && store.hostname !== server.hostname) return undefined;
  const path = store.pathname.replace(/\/+$/, '');
  if (store.protocol === server.protocol) return path.includes(PROXY_PATH) ? `${store.origin}${path}` : undefined;
  if (store.protocol !== 'mlflow-artifacts:') return undefined;
  const inside = `/${server.pathname}/${PROXY_PATH}/${path}`.replace(/\/+/g, '/');
  return `${server.protocol}//${store.host || server.host}${inside}`;
}

/** Keeps a run's artifacts the same as its files. It deletes only what it has uploaded itself. */
export class Artifacts {
  readonly #versions: Map<string, string>;
  #noted: string;

  constructor(
    private readonly run: RemoteRun,
    private readonly url: string,
  ) {
    this.#noted = run.found.data.tags.get(FILES_TAG) ?? '';
    const lines = [...this.#noted.matchAll(/^(\S+) (.+)$/gm)];
    this.#versions = new Map(lines.map(([, version, name]) => [name!, version!]));
  }

  async keep(files: readonly TrackedFile[], signal: AbortSignal): Promise<void> {
    const { rest } = this.run;
    for (const file of files) {
      if (this.#versions.get(file.name) === file.version) continue;
      // An upload that is cut short may still leave a file, which has to go when its turn comes.
      this.#versions.set(file.name, 'unfinished');
      await rest.exchange({ method: 'PUT', url: this.#urlOf(file.name), body: file, signal });
      this.#versions.set(file.name, file.version);
      if (file.bytes >= LARGE_BYTES) await this.#note();
    }
    for (const name of this.#versions.keys()) {
      if (files.some((file) => file.name === name)) continue;
      await rest.exchange({ method: 'DELETE', url: this.#urlOf(name), signal }).catch((error: unknown) => {
        // Many users may write but not delete. The old checkpoints then stay.
        if (!(error instanceof Refusal)) throw error;
      });
      this.#versions.delete(name);
    }
    await this.#note();
  }

  async #note(): Promise<void> {
    const note = Array.from(this.#versions, ([name, version]) => `${version} ${name}`).join('\n');
    if (note !== this.#noted) await this.run.log({ tags: [tagFor(FILES_TAG, note)] });
    this.#noted = note;
  }

  #urlOf(name: string): string {
    const parts = name.split('/').map((part) => (/^\.*$/.test(part) ? '_' : encodeURIComponent(part)));
    return `${this.url}/${parts.join('/')}`;
  }
}
