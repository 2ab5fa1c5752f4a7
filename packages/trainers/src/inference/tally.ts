import { BUILT_IN, byCodePoint, EntenteError, quote, type DataSchema, type Measures, type Registry } from '#core';
import type { Meter, MetricPlugin, MetricValues } from './metrics/metric.js';

// A tally starts with the number of rows, and the number of batches whose scores were not finite. Each metric's own
// numbers follow.
export const ROWS = 0;
export const BROKEN_BATCHES = 1;
const HEAD = 2;

/** The metrics for this task: Entente's own, then the user's by name. */
export function metricsFor(schema: DataSchema, registry: Registry): MetricPlugin[] {
  const metrics = registry
    .all<MetricPlugin>('metric')
    .filter((metric) => metric.tasks.includes(schema.task) && (metric.applies?.(schema) ?? true));
  const users = metrics.filter(({ version }) => version !== BUILT_IN).sort((a, b) => byCodePoint(a.name, b.name));
  return [...metrics.filter(({ version }) => version === BUILT_IN), ...users];
}

/** Puts the user's metrics into `registry.used()`, so that parties must have them too, and tally them. */
export function useMetrics(registry: Registry): void {
  for (const { name } of registry.all('metric')) registry.find('metric', name);
}

/** Where each metric's numbers lie. A metric that only one side has loaded is left out, so that both agree. */
function layoutOf(schema: DataSchema, registry: Registry): { metric: MetricPlugin; start: number; end: number }[] {
  const agreed = new Set(registry.used().flatMap(({ kind, name }) => (kind === 'metric' ? [name] : [])));
  let end = HEAD;
  return metricsFor(schema, registry)
    .filter(({ name, version }) => version === BUILT_IN || agreed.has(name))
    .map((metric) => ({ metric, start: end, end: (end += metric.size(schema)) }));
}

/** How many numbers `Evaluator.tally` gives. */
export function tallyLength(schema: DataSchema, registry: Registry): number {
  return layoutOf(schema, registry).at(-1)?.end ?? HEAD;
}

export function tallyingMeter(metric: MetricPlugin, schema: DataSchema, tally: Float64Array): Meter {
  return { add: (rows) => metric.add(tally, rows), values: () => metric.values(tally, schema) };
}

/** One meter for each metric, working on its part of `tally`. */
export function metersOn(tally: Float64Array, schema: DataSchema, registry: Registry): Meter[] {
  return layoutOf(schema, registry).map(({ metric, start, end }) =>
    tallyingMeter(metric, schema, tally.subarray(start, end)),
  );
}

/** The measures of all the rows whose tallies were added up to `summed`. */
export function measuresOfTally(summed: Float64Array, schema: DataSchema, registry: Registry): Measures {
  if (summed.length !== tallyLength(schema, registry) || !summed.every(Number.isFinite)) {
    throw new EntenteError('protocol', "The parties' validation sums do not fit this model's measures.");
  }
  return measuresOf(metersOn(summed, schema, registry), summed);
}

/** `head` holds at least the start of a tally. */
export function measuresOf(meters: readonly Meter[], head: Float64Array): Measures {
  const all: MetricValues[] = head[BROKEN_BATCHES] === 0 ? meters.map((meter) => meter.values()) : [];
  const measures = new Map<string, number | undefined>();
  for (const [name, value] of [...all, { rows: Math.round(head[ROWS]!) }].flatMap((values) => Object.entries(values))) {
    if (measures.has(name)) {
      throw new EntenteError('plugin', `Two metrics give a measure named ${quote(name)}. Rename the plugin's.`);
    }
    measures.set(name, value);
  }
  return Object.fromEntries([...measures].filter((entry): entry is [string, number] => Number.isFinite(entry[1])));
}
