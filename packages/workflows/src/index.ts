export { openSearchOrigin, searchAsOffered } from './search/server/origin.js';
export { planAny } from './search/server/plan.js';
export { LEADERBOARD_CSV, WINNER_JOB } from './search/server/search-file.js';
export { Search } from './search/server/server.js';
export { DIAGNOSTICS_FILE, diagnosticsFile } from './training/folder/diagnostics.js';
export { roundRecord, type RoundRecord } from './training/folder/history.js';
export { fileInside } from './training/folder/inside.js';
export {
  LATER_FILES,
  MANIFEST_FILE,
  manifestFile,
  RUN_FILES,
  type Ending,
  type Manifest,
  type ModelEntry,
} from './training/folder/manifest.js';
export { NET_FILE, netFile } from './training/folder/net-file.js';
export { Publisher } from './training/folder/publisher.js';
export { dropSamples, SAMPLES_FILE, samplesFile } from './training/folder/samples-file.js';
export type { TrainingContext, TrainingContext } from './training/server/context.js';
export { openOrigin } from './training/server/origin.js';
export { allowsLowerQuorum, checkPartySettings, planJob, type Plan } from './training/server/plan.js';
export { Run, type Course, type RunResult } from './training/server/server.js';
export { serverTrackers, Tracking, trackRun } from './training/server/tracking/tracking.js';
export { MOST_ROWS } from './training/server/updates/round-updates.js';
export { refuseIdleSettings, ServerValidation, ValidationDataError } from './training/server/validation.js';
export { readWarmStart } from './training/server/warm-start.js';
export { STRATEGIES } from './training/strategies/built-ins.js';
export {
  defineStrategy,
  type Aggregate,
  type Instruction,
  type MergingRound,
  type SingleUpdate,
  type Strategy,
  type StrategyPlugin,
  type StrategyRound,
  type Updates,
} from './training/strategies/strategy.js';
