export { runClient, type ClientOptions, type ClientResult, type Policy, type Target } from '#client';
export { startWorker, type RosterOptions, type RunningWorker, type WorkerOptions, type WorkerTarget } from '#workflows';
