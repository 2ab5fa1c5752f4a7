export * from './algorithms/index.js';
export * from './callbacks/index.js';
export * from './data/index.js';
export * from './engine/index.js';
export * from './inference/index.js';
export * from './pipeline/index.js';
