export type { Census } from './census.js';
export { defineDataset } from './dataset.js';
export type {
  CategoryLimits,
  Dataset,
  DatasetPlugin,
  DataSource,
  DataSummary,
  OpenRequest,
  RowContent,
  Rows,
  SplitSource,
} from './dataset.js';
export { shareRows, type Partition, type Share } from './partition.js';
export { ReadAhead } from './streaming/read-ahead.js';
