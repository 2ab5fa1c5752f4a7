export * from './layout.js';
export * from './masks.js';
export * from './ring.js';
export * from './threshold.js';
export type * as secure from '../generated/entente/v1/secure.js';
