export * from './index.js';
export { hostServer } from './server.js';
export { readWarmStart } from './run/warm-start.js';
export { checkPartySettings, planJob } from './run/plan.js';
