export { defineDataset } from './dataset.js';
export type { CategoryLimits, Dataset, DatasetPlugin, DataSource, DataSummary, OpenRequest, Rows } from './dataset.js';
export { shareRows, type Partition, type Share } from './partition.js';
