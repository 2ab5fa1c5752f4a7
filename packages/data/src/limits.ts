/** A party names no value of a column that has more than this, unless it sets its own limit. */
export const DEFAULT_MAX_CATEGORIES = 20;

// Far above real use. They turn a damaged file into a quick error rather than a huge allocation.
export const MAX_COLUMNS = 100_000;
export const MAX_CELL_BYTES = 2 ** 20;
export const MAX_ROW_BYTES = 2 ** 24;
export const MAX_DISTINCT = 100_000;
/** Values in one party's data, which is held in memory. */
export const MAX_VALUES = 2 ** 31 - 1;
/** Inputs of the net, once categories are one-hot. */
export const MAX_INPUTS = 1_000_000;
/** The net computes in float32. */
export const MAX_MAGNITUDE = 3.4028234663852886e38;
/** A workbook is held whole while it is read. */
export const MAX_WORKBOOK_BYTES = 2 ** 30;
export const MAX_WORKBOOK_CELLS = 20_000_000;
