import { canonicalJson } from '#core';
import type { Header } from './header.js';
import { GEO_TAGS } from './tags.js';

/** Tools round coordinates differently. Rasters this many pixels apart lie on the same grid. */
const TOLERANCE = 0.01;
const [PIXEL_IS_POINT, USER_DEFINED] = [2, 32767];

/** The map's x and y of the upper left corner, and how each changes along a row and down a column. */
type Transform = readonly [x: number, xAlong: number, xDown: number, y: number, yAlong: number, yDown: number];

function transformOf({ geoTags, geoKeys }: Header): Transform | undefined {
  const [matrix, scale, tie] = [GEO_TAGS.matrix, GEO_TAGS.scale, GEO_TAGS.tiepoints].map(
    (tag) => geoTags.get(tag) as readonly number[] | undefined,
  );
  const written: Transform | undefined = matrix
    ? [matrix[3]!, matrix[0]!, matrix[1]!, matrix[7]!, matrix[4]!, matrix[5]!]
    : scale && tie && [tie[3]! - tie[0]! * scale[0]!, scale[0]!, 0, tie[4]! + tie[1]! * scale[1]!, 0, -scale[1]!];
  if (!written || geoKeys.GTRasterTypeGeoKey !== PIXEL_IS_POINT) return written;
  const [x, xAlong, xDown, y, yAlong, yDown] = written;
  return [x - (xAlong + xDown) / 2, xAlong, xDown, y - (yAlong + yDown) / 2, yAlong, yDown];
}

/** The EPSG code, if the file names one. */
function codeOf({ geoKeys }: Header): number | undefined {
  const code = geoKeys.ProjectedCSTypeGeoKey ?? geoKeys.GeographicTypeGeoKey;
  return typeof code === 'number' && code !== USER_DEFINED ? code : undefined;
}

/** Without a code, the numbers that define the system. Its names differ from tool to tool. */
function systemOf(header: Header): string {
  const numbers = Object.entries(header.geoKeys).filter(
    ([key, value]) => /^(?:Proj|Geog)/.test(key) && typeof value === 'number',
  );
  return canonicalJson(
    codeOf(header) ?? numbers.map(([key, value]) => [key, Number((value as number).toPrecision(10))]),
  );
}

/** Such as "EPSG:31985, from (288776.25, 9120760.75) in pixels of 28.5 by 28.5". */
export function placeOf(header: Header): string {
  const transform = transformOf(header);
  if (!transform) return header.geoTags.size > 0 ? 'placed by control points' : 'not georeferenced';
  const [x, xAlong, xDown, y, yAlong, yDown] = transform;
  const [code, shown] = [codeOf(header), (value: number) => Number(value.toPrecision(10))];
  const system = code === undefined ? 'in coordinates without an EPSG code' : `in EPSG:${code}`;
  return `${system}, from (${shown(x)}, ${shown(y)}) in pixels of ${shown(Math.hypot(xAlong, yAlong))} by ${shown(Math.hypot(xDown, yDown))}`;
}

/** Whether two rasters of one size cover the same ground, pixel for pixel. */
export function samePlace(a: Header, b: Header): boolean {
  const [first, second] = [transformOf(a), transformOf(b)];
  if (systemOf(a) !== systemOf(b)) return false;
  if (!first || !second) {
    const points = ({ geoTags }: Header): string => canonicalJson(geoTags.get(GEO_TAGS.tiepoints) ?? []);
    return first === second && points(a) === points(b);
  }
  const { width, height } = a.layout;
  const pixel = Math.min(Math.hypot(first[1], first[4]), Math.hypot(first[2], first[5]));
  const apart = first.map((value, i) => value - second[i]!);
  const gapAt = (along: number, down: number): number =>
    Math.hypot(apart[0]! + along * apart[1]! + down * apart[2]!, apart[3]! + along * apart[4]! + down * apart[5]!);
  return Math.max(gapAt(0, 0), gapAt(width, 0), gapAt(0, height), gapAt(width, height)) <= TOLERANCE * pixel;
}
