export * from './leaderboard.js';
export * from './settings.js';
