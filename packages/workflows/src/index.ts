export { modelWorkflowOf } from './built-ins.js';
export { defineWorkflow, type WorkflowContext, type WorkflowPlugin, type WorkflowQuestion } from './define.js';
export { hostJob, type RunningServer } from './host.js';
export type { WorkflowResult } from './plugin-server.js';
export { searchAsOffered } from './search/server/origin.js';
export { LEADERBOARD_CSV, WINNER_JOB } from './search/server/search-file.js';
export { checkServerOptions, type ServerOptions } from './server-options.js';
export { readStatus, statusFile, withoutModel, type RunStatus, type ServerStatus } from './status.js';
export { DIAGNOSTICS_FILE, diagnosticsFile } from './training/folder/diagnostics.js';
export { roundRecord, type RoundRecord } from './training/folder/history.js';
export { fileInside } from './training/folder/inside.js';
export { LATER_FILES, manifestFile, RUN_FILES, type Manifest, type ModelEntry } from './training/folder/manifest.js';
export { NET_FILE, netFile } from './training/folder/net-file.js';
export { Publisher } from './training/folder/publisher.js';
export { runFile } from './training/folder/run-file.js';
export { SAMPLES_FILE, samplesFile } from './training/folder/samples-file.js';
export type { RunResult } from './training/server/delivery.js';
export { checkPartySettings, planJob } from './training/server/plan.js';
export { Tracking, trackRun } from './training/server/tracking/tracking.js';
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
