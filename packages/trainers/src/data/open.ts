import { parseSettings, within, type Job, type Registry } from '#core';
import type { DataSource, DatasetPlugin, OpenRequest } from './dataset.js';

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

/** Reads a party's data with the plugin that `define` names. */
export async function openData(
  define: Job['dataset'],
  registry: Registry,
  request: Omit<OpenRequest<unknown>, 'settings'>,
): Promise<DataSource> {
  const { plugin, settings } = resolveDataset(define, registry);
  return plugin.open({ ...request, settings });
}
