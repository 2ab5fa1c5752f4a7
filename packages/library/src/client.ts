export {
  runClient,
  startWorker,
  type ClientOptions,
  type ClientResult,
  type Policy,
  type RosterOptions,
  type RunningWorker,
  type Target,
  type WorkerOptions,
  type WorkerTarget,
} from '#client';
