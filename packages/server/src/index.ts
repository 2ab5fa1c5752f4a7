export { serveDashboard, type Dashboard, type DashboardOptions } from './dashboard/dashboard.js';
export type { RoundRecord } from './folder/history.js';
export { inviteParty, revokeParty } from './identity/federation.js';
export type { Security } from './listener/listener.js';
export type { RunResult } from './run/run.js';
export { startServer, type RunningServer, type ServerOptions } from './server.js';
export { readStatus, type RunStatus, type ServerStatus } from './status.js';
export { defineStrategy } from './strategies/strategy.js';
export type * from './strategies/strategy.js';
