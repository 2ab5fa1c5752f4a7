import type { LayerType } from '#engine';
import type { Callback, CallbackSetup } from '../callbacks/callback.js';

/** What `defineLayer` makes. */
export interface LayerPlugin<Settings = unknown> extends LayerType<Settings> {
  /** A callback for epochs that comes with each such layer. It gets the layer's settings. */
  callback?(setup: CallbackSetup<Settings>): Callback;
  /** Whether that callback may freeze and unfreeze its layer. */
  readonly freezes?: boolean;
}

/** Adds a layer that a job can name in `nn_define`. */
export function defineLayer<Settings>(plugin: Omit<LayerPlugin<Settings>, 'kind'>): LayerPlugin<Settings> {
  return { kind: 'layer', ...plugin };
}
