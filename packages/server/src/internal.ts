export * from './index.js';
export { saveBaselines } from './dashboard/baselines-file.js';
export { writeReport } from './dashboard/report.js';
export { LATER_FILES, MANIFEST_FILE } from './folder/manifest.js';
export { hostServer, SIMULATION_PASS } from './server.js';
export { readWarmStart } from './run/warm-start.js';
export { searchAsOffered } from './search/origin.js';
export { planAny } from './search/plan.js';
export { checkPartySettings, planJob } from './run/plan.js';
export { trackRun } from './tracking/tracking.js';

// For scripts/ and bench/.
export { Publisher } from './folder/publisher.js';
export { STRATEGIES } from './strategies/built-ins.js';
export { Tracking } from './tracking/tracking.js';
