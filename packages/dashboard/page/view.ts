export type * from '../src/view.js';
