export type { Bracket, Rung } from './brackets.js';
export * from './configurations.js';
export * from './heap-room.js';
export * from './hop.js';
export * from './leaderboard.js';
export * from './settings.js';
