export { runClient, type ClientResult } from './client.js';
export type { Target } from './dialer/dialer.js';
export type { ClientOptions } from './options.js';
export type { Policy } from './policy.js';
export type { WorkerTarget } from './pipeline/contacts.js';
export type { WorkerOptions } from './worker/options.js';
export type { RosterOptions } from './worker/roster.js';
export { startWorker, type RunningWorker } from './worker/worker.js';
