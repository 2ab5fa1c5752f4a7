export { serveDashboard, type Dashboard, type DashboardOptions } from '#dashboard';
export {
  inviteParty,
  revokeParty,
  type AuthorityFiles,
  type FederationOptions,
  type HostedRun,
  type HostOptions,
  type IssuedInvite,
  type Ports,
  type Security,
} from '#server';
export {
  defineStrategy,
  readStatus,
  type Aggregate,
  type Instruction,
  type Manifest,
  type MergingRound,
  type ModelEntry,
  type RoundRecord,
  type RunningServer,
  type RunResult,
  type RunStatus,
  type ServerOptions,
  type ServerStatus,
  type SingleUpdate,
  type Strategy,
  type StrategyPlugin,
  type StrategyRound,
  type Updates,
  type WorkflowResult,
} from '#workflows';
export { startServer } from './start-server.js';
