export { openPipeline } from './loop.js';
export { pipelineSettings, type PipelineSettings } from './settings.js';
