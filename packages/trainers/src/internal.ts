// What the other packages may import. Users get index.ts.
export * from './algorithms/internal.js';
export * from './built-ins.js';
export * from './callbacks/internal.js';
export * from './combination.js';
export * from './data/internal.js';
export * from './engine/internal.js';
export * from './inference/internal.js';
export * from './debug/internal.js';
export * from './pipeline/internal.js';
