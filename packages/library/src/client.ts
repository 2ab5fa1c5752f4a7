export type { ClientResult, CommonClientOptions, CommonPolicy, Target } from '#client';
export {
  runClient,
  startWorker,
  type ClientOptions,
  type Policy,
  type RosterOptions,
  type RunningWorker,
  type WorkerOptions,
  type WorkerTarget,
} from '#workflows';
