import { parseSettings, within, type Job, type Registry } from '#core';
import type { DataSource, DatasetPlugin, OpenRequest } from './dataset.js';
import { guarded } from './guard.js';

/** The plugin that a job's `dataset` names, and its checked settings. */
export function resolveDataset(
  { name, ...given }: Job['dataset'],
  registry: Registry,
): { plugin: DatasetPlugin; settings: unknown } {
  const plugin = within('dataset', () => registry.get<DatasetPlugin>('dataset', name));
  return { plugin, settings: parseSettings(plugin.settings, given, 'dataset') };
}

/** Checks a job's `dataset` before any data is known. */
export function checkDataset(define: Job['dataset'], registry: Registry): void {
  resolveDataset(define, registry);
}

/** Reads a party's data with the plugin that `define` names. What training data tells keeps to `request.limits`. */
export async function openData(
  define: Job['dataset'],
  registry: Registry,
  request: Omit<OpenRequest<unknown>, 'settings'>,
): Promise<DataSource> {
  const { plugin, settings } = resolveDataset(define, registry);
  const source = await plugin.open({ ...request, settings });
  return request.purpose === 'train' ? guarded(source, { ...request, settings }) : source;
}

/** Like `openData`, for the data's owner alone. Nothing that this gives may be sent. */
export async function openUnguarded(
  define: Job['dataset'],
  registry: Registry,
  request: Omit<OpenRequest<unknown>, 'settings'>,
): Promise<DataSource> {
  const { plugin, settings } = resolveDataset(define, registry);
  return plugin.open({ ...request, settings });
}
