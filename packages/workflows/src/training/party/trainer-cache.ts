import type { Party } from '#client';
import {
  canonicalJson,
  EntenteError,
  type Column,
  type DataDescription,
  type DataSchema,
  type DescribedColumn,
  type ModelMeta,
} from '#core';
import { keyOf } from '#data';
import type { Terms } from './accepted-job.js';
import { openMaterials, openWorkbench, ownMeta, type Materials, type Workbench } from './trainer-context.js';

/** Each may hold compiled graphs and their buffers. The server works through a search in groups that fit in this. */
const MOST_BENCHES = 24;

/** A run's encoded data, and the workbenches over it: one, or in a search one for each recent configuration. */
export class Benches {
  #shared: { schema: ModelMeta['schema']; materials: Materials } | undefined;
  /** By their terms, the least recently used first. */
  readonly #open = new Map<Terms, Workbench>();
  #checked: { terms: Terms; meta: ModelMeta } | undefined;

  constructor(
    private readonly party: Party,
    private readonly terms: Terms,
  ) {}

  async materials({ schema }: ModelMeta): Promise<Materials> {
    // Each connection sends the model again, and a server that restarts before its first round may fix another schema.
    const known = this.#shared?.schema;
    if (schema !== known && canonicalJson(schema) !== canonicalJson(known)) await this.close();
    const { description } = this.terms.source;
    const materials =
      this.#shared?.materials ?? (await openMaterials(this.party, this.terms, asDescribed(schema, description)));
    this.#shared = { schema, materials };
    return materials;
  }

  /** `terms` are the run's, or one configuration's. */
  async workbench(party: Party, terms: Terms, meta: ModelMeta): Promise<Workbench> {
    const materials = await this.materials(meta);
    const known = this.#open.get(terms);
    if (known && this.#checked?.terms === terms && this.#checked.meta === meta) return known;
    const own = ownMeta(terms, meta);
    const workbench = known ?? (await openWorkbench(party, terms, own, materials));
    this.#checked = { terms, meta };
    this.#open.delete(terms);
    this.#open.set(terms, workbench);
    await this.#keepAtMost(MOST_BENCHES);
    return workbench;
  }

  async close(): Promise<void> {
    const shared = this.#shared;
    this.#shared = undefined;
    await this.#keepAtMost(0).finally(() => shared?.materials.close());
  }

  async #keepAtMost(most: number): Promise<void> {
    for (const [terms, workbench] of this.#open) {
      if (this.#open.size <= most) return;
      this.#open.delete(terms);
      await workbench.close();
    }
  }
}

/** A validation file is read by the server's schema, which must not reach a column that the party never agreed to. */
function asDescribed(schema: DataSchema, description: DataDescription): DataSchema {
  const spelt = ({ name, fromDate }: Column | DescribedColumn): string =>
    keyOf(canonicalJson({ name: keyOf(name), fromDate }));
  const described = new Set(description.columns.map(spelt));
  if (schema.columns.every((column) => described.has(spelt(column)))) return { ...schema, label: description.label };
  throw new EntenteError('protocol', "The server's model has a column that its job does not. Tell its operator.");
}
