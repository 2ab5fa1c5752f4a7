export type * from '../src/dashboard/view.js';
