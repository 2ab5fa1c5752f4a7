export { runClient, type ClientResult } from './client.js';
export type { Target } from './dialer/dialer.js';
export type { ClientOptions } from './options.js';
export type { Policy } from './policy.js';
export type { WorkerTarget } from './pipeline/contacts.js';
export type { RosterOptions } from './worker/roster.js';
export { startWorker, type RunningWorker, type WorkerOptions } from './worker/worker.js';
