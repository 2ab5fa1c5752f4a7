export { runClient, runParty, type ClientResult } from './client.js';
export { concealFault, obtainConsent, type Decision, type Wait } from './consent/consent.js';
export { EarlierRun } from './consent/earlier-run.js';
export { consentByStarting, excessOf } from './consent/excess.js';
export { ConsentFolder, consentId } from './consent/folder.js';
export { asksForColumnSums, countsClasses, fewestPeers, requestOf } from './consent/request.js';
export { describeExcess, describeRequest, describeWaiting } from './consent/summary.js';
export { Connection, DistrustedServer, type Trust } from './dialer/connection.js';
export type { Target } from './dialer/dialer.js';
export { explain, statusOf } from './dialer/explain.js';
export type { ClientOptions, Simulated } from './options.js';
export type { Party } from './party.js';
export {
  checkColumns,
  checkJob,
  checkOwnFreezing,
  checkSize,
  limitsOf,
  namesJob,
  readPolicy,
  type Policy,
} from './policy.js';
export { averagesFinding, totalsFinding, type Finding, type Reply, type Work } from './results.js';
export type { Retake, Term } from './secure/contribution.js';
export { Masker } from './secure/masker.js';
export { UNSIGNED } from './secure/signer.js';
export { roundSum } from './secure/survivors.js';
export { SitOut } from './task-declined.js';
export { TraceFile } from './trace-file.js';
