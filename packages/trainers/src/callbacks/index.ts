export { defineCallback, type CallbackPlugin, type Watch } from './plugin.js';
