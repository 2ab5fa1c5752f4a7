import type { TrainingContext } from '../../training/server/context.js';
import type { TrialFolders } from './folders.js';
import type { Standings } from './standings.js';
import type { TrialRunner } from './trial-runner.js';
import type { Trial } from './trial.js';

/** What either mode of a search works with. */
export interface SearchParts {
  readonly context: TrainingContext;
  readonly contextOf: (trial: Trial) => TrainingContext;
  readonly standings: Standings;
  readonly folders: TrialFolders;
  readonly runner: TrialRunner;
  readonly serverValidates: boolean;
  /** Call it when a round has counted or a configuration has failed. */
  readonly review: () => void;
}

/** A way to train a search's configurations, each as far as the standings let it go. */
export interface Mode {
  train(): Promise<void>;
  /** What is under way, if that is more than the one open question says. */
  stage?(): string | undefined;
  /** Whether it is being worked on, and the party that it is at or needs next. */
  placeOf(trial: Trial): { readonly active: boolean; readonly party?: string | undefined };
}
