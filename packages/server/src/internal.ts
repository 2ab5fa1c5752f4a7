export * from './index.js';
export { inviteParty, revokeParty } from './identity/federation.js';
export { hostServer } from './server.js';
export { readWarmStart } from './run/warm-start.js';
