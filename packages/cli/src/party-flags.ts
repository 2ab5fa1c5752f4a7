import type { ClientOptions, Policy } from '#workflows';
import type { CategoryFlags, DataFormatFlags, RuntimeFlags } from './declare/flags.js';
import type { PartyTrackerFlags } from './tracker-flags.js';

/** The flags that `client` and `simulate` share. */
export interface PartyFlags extends RuntimeFlags, CategoryFlags, DataFormatFlags, PartyTrackerFlags {
  readonly acceptDataChange?: boolean;
  readonly acceptStateLoss?: boolean;
  readonly earlierStates?: number;
  readonly run?: string;
  readonly runTimeout?: number;
}

export type PartySettings = Pick<
  ClientOptions,
  | 'run'
  | 'runTimeout'
  | 'device'
  | 'threads'
  | 'format'
  | 'policy'
  | 'acceptDataChange'
  | 'acceptStateLoss'
  | 'earlierStates'
  | 'trackers'
  | 'trackerWait'
  | 'trackEvery'
  | 'trackPrivate'
>;

/** A flag goes before the policy file's key of the same name. */
export function withLimits(policy: Policy, flags: CategoryFlags): Policy {
  return {
    ...policy,
    max_categories: flags.maxCategories ?? policy.max_categories,
    min_category_rows: flags.minCategoryRows ?? policy.min_category_rows,
    smallest_cell: flags.smallestCell ?? policy.smallest_cell,
  };
}

export function partySettings(flags: PartyFlags): PartySettings {
  const { device, threads, dataFormat: format, acceptDataChange, acceptStateLoss, trackEvery, trackPrivate } = flags;
  return {
    device,
    threads,
    format,
    acceptDataChange,
    acceptStateLoss,
    run: flags.run,
    runTimeout: flags.runTimeout,
    earlierStates: flags.earlierStates,
    trackEvery,
    trackPrivate,
    policy: withLimits({}, flags),
  };
}
