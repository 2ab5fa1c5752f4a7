export * from './accountant.js';
export * from './secret-stream.js';
export * from './settings.js';
export * from './smallest-cell.js';
