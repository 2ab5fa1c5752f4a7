import type { Plugin } from '#core';
import type { Callback, CallbackSetup } from './callback.js';

/** A measure that a callback goes by. */
export interface Watch {
  readonly measure: string;
  /** Overrides the measure's own direction. One that has none needs it. */
  readonly mode?: 'min' | 'max' | undefined;
}

/** What `defineCallback` makes. */
export interface CallbackPlugin<Settings = unknown> extends Plugin<'callback', Settings> {
  /** A job that cannot give these is refused. In the trainer, a validation measure has each epoch validated. */
  watches?(settings: Settings): readonly Watch[];
  /** Whether it freezes or unfreezes. Its entry in the job must then list `layers`, and otherwise must not. */
  readonly freezes?: boolean;
  create(setup: CallbackSetup<Settings>): Callback;
}

/** Adds a callback that a job can list under `callbacks` or `trainer.callbacks`. */
export function defineCallback<Settings>(plugin: Omit<CallbackPlugin<Settings>, 'kind'>): CallbackPlugin<Settings> {
  return { kind: 'callback', ...plugin };
}
