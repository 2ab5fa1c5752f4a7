export { BUILT_IN_TRACKERS } from './built-ins.js';
export { CUT_SHORT, type RunSource } from './exporter.js';
export { configurationsIn, fileInMemory, filesOnDisk } from './files.js';
export { hasHistograms, histogramsOf } from './histogram.js';
export { Journal, TRACKING } from './journal.js';
export {
  defineTracker,
  type Histogram,
  type TrackedEnding,
  type TrackedFile,
  type TrackedPoint,
  type TrackedRun,
  type Tracker,
  type TrackerContext,
  type TrackerPlugin,
  type TrackerSession,
} from './tracker.js';
export { Trackers, type TrackerChoices, type TrackersSetup, type TrackingOptions } from './trackers.js';
