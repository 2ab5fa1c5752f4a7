export { CUT_SHORT, type Feed } from './courier.js';
export * from './files.js';
export * from './histogram.js';
export { Journal, TRACKING } from './journal.js';
export { Trackers, type TrackersSetup } from './trackers.js';
