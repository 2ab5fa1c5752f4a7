import { z } from 'zod';
import { batchesOf, type Batch } from './limits.js';
import type { Rest } from './rest.js';

// Protobuf's JSON leaves out what is empty, and may spell a number as text.
const number = z.union([z.number(), z.string().transform(Number)]).default(0);
const metrics = z.array(z.object({ key: z.string(), value: number, step: number, timestamp: number })).default([]);
const pairs = z
  .array(z.object({ key: z.string(), value: z.string().default('') }))
  .default([])
  .transform((list) => new Map(list.map(({ key, value }) => [key, value])));

export const runMessage = z.object({
  info: z.object({
    run_id: z.string(),
    experiment_id: z.string(),
    status: z.string(),
    artifact_uri: z.string().default(''),
  }),
  /** `metrics` has only the latest of each key. */
  data: z.object({ metrics, params: pairs, tags: pairs }).prefault({}),
});

export type RunMessage = z.output<typeof runMessage>;

const historyPage = z.object({ metrics, next_page_token: z.string().optional() });

/** One run at an MLflow server. */
export class RemoteRun {
  readonly id: string;

  constructor(
    readonly rest: Rest,
    /** As it was when it was looked up. */
    readonly found: RunMessage,
  ) {
    this.id = found.info.run_id;
  }

  async log(entries: Partial<Batch>): Promise<void> {
    for (const batch of batchesOf(entries)) await this.rest.post('runs/log-batch', { run_id: this.id, ...batch });
  }

  async setStatus(status: 'RUNNING' | 'FINISHED' | 'FAILED' | 'KILLED', endTime?: number): Promise<void> {
    await this.rest.post('runs/update', { run_id: this.id, status, end_time: endTime });
  }

  /** A metric's value at each step; of several, the one that was logged last. */
  async valuesOf(key: string): Promise<Map<number, number>> {
    const all: z.output<typeof metrics> = [];
    let token: string | undefined;
    do {
      const query = { run_id: this.id, metric_key: key, max_results: '25000', ...(token && { page_token: token }) };
      const page = await this.rest.get('metrics/get-history', query, historyPage);
      all.push(...page.metrics);
      token = page.next_page_token;
    } while (token);
    return new Map(all.sort((a, b) => a.timestamp - b.timestamp).map(({ step, value }) => [step, value]));
  }
}
