export * from './index.js';
export { runParty } from './client.js';
export type { Simulated } from './options.js';
export { limitsOf, readPolicy } from './policy.js';
export { readPrivacyStatement, type PrivacyStatement } from './privacy/statement.js';
export { trackParty } from './tracking/tracking.js';
export { TraceFile } from './debug/trace-file.js';
export { checkPolicyOnData, checkPolicyOnJob } from './policy-rehearsal.js';
