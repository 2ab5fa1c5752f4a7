import type { Plugin } from '#core';
import { arrayDataset } from './array/array.js';
import { imageDataset } from './image/image.js';
import { rasterDataset } from './raster/raster.js';
import { tableDataset } from './table/table.js';

export * from './index.js';
export { Agreement, declareClasses, declareScaling, schemaAlone } from './agreement.js';
export { NAME_THE_POSITIVE } from './classes.js';
export { describePart, sourcesOf } from './date-parts.js';
export { acceptingDifferences, differenceAdvice, differenceOf, findDifferences, isSure } from './differences.js';
export { canDiffer, refuseDifferences, type Difference, type OwnDifference } from './differences.js';
export { holdOut } from './hold-out.js';
export { flagged, inputSettings } from './inputs.js';
export { holdsDates, isLeftOut, misfitWithSchema } from './misfit.js';
export { keyOf } from './names.js';
export { checkDataset, openData } from './open.js';
export { parsePartition } from './partition.js';
export { asksForClassCounts, classCounts, countsOf, namedPositive } from './positive-class.js';
export { TAG } from './raster/tags.js';
export { DataRefusal } from './refusal.js';
export { gapVotes, withDeviations, withGaps, withMeans, withStatistics } from './statistics.js';
export { partiesAtOdds, type UnitVerdict } from './units.js';
export { checkScalable, UnsettledError } from './unsettled.js';

export const DATA_PLUGINS: readonly Plugin[] = [tableDataset, arrayDataset, imageDataset, rasterDataset];
