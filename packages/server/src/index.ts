export { DIAGNOSTICS_FILE, diagnosticsFile } from './folder/diagnostics.js';
export { roundRecord, type RoundRecord } from './folder/history.js';
export { fileInside } from './folder/inside.js';
export {
  LATER_FILES,
  MANIFEST_FILE,
  manifestFile,
  RUN_FILES,
  type Manifest,
  type ModelEntry,
} from './folder/manifest.js';
export { NET_FILE, netFile } from './folder/net-file.js';
export { Publisher } from './folder/publisher.js';
export { RUN_FILE, runFile } from './folder/run-file.js';
export { SAMPLES_FILE, samplesFile } from './folder/samples-file.js';
export { LEADERBOARD_CSV, WINNER_JOB } from './folder/search-file.js';
export type { RunningServer } from './hosting/expose.js';
export type { AuthorityFiles } from './identity/authority.js';
export { inviteParty, revokeParty, type FederationOptions } from './identity/federation.js';
export type { IssuedInvite } from './identity/invites.js';
export type { Security } from './listener/listener.js';
export { BoundedSockets } from './listener/sockets.js';
export type { ServerOptions } from './options.js';
export { checkPartySettings, planJob } from './run/plan.js';
export type { RunResult } from './run/run.js';
export { readWarmStart } from './run/warm-start.js';
export { searchAsOffered } from './search/origin.js';
export { planAny } from './search/plan.js';
export { hostServer, SIMULATION_PASS, startServer } from './server.js';
export { readStatus, STATUS_FILE, statusFile, withoutModel, type RunStatus, type ServerStatus } from './status.js';
export { STRATEGIES } from './strategies/built-ins.js';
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
} from './strategies/strategy.js';
export { bears, checkToken, MAKE_A_TOKEN, sameSecret } from './token.js';
export { Tracking, trackRun } from './tracking/tracking.js';
