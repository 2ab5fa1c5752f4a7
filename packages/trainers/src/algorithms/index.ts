export { SharedMean } from './shared-mean.js';
