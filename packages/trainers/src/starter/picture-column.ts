import { keyOf, openSheet, parseFormat, PICTURE_SUFFIXES, readingFile } from '#data';
import type { InspectOptions } from './inspect-table.js';

const ROWS_TO_LOOK_AT = 100;
const FILE_WORD = /file|path|ima?ge?|picture|photo/;
/** What a table lists beside the picture itself. */
const COMPANION_WORD = /mask|segment|label|thumb/;

const namesPicture = (text: string): boolean => PICTURE_SUFFIXES.some((suffix) => text.toLowerCase().endsWith(suffix));

export interface PictureColumn {
  readonly name: string;
  /** Its cells end as pictures' files do, so it is a fault if some of them are not found. */
  readonly hasSuffixes: boolean;
  /** Under which the table has this column. */
  readonly format: InspectOptions['format'];
}

/**
 * The columns that may name pictures, the likeliest first: by their cells, or else by their names. If the pictures'
 * folder was given, so may the first column and an id.
 */
export function pictureColumns(
  path: string,
  { label, format }: Pick<InspectOptions, 'label' | 'format'>,
  hasFolder: boolean,
): Promise<PictureColumn[]> {
  return readingFile(path, async () => {
    const { grid, header } = await openSheet(path, parseFormat(format), new Set([keyOf(label)]), { label });
    if (!grid.names && format?.header === undefined && header.names.some(namesPicture))
      return pictureColumns(path, { label, format: { ...format, header: 'none' } }, hasFolder);
    const columns = header.names.map((name) => ({ name, key: keyOf(name), filled: 0, pictures: 0 }));
    let rows = 0;
    await grid.scan((row) => {
      if (!grid.names && row.line <= header.line) return true;
      columns.forEach((column, cell) => {
        const text = row.text(cell);
        column.filled += Number(text !== '');
        column.pictures += Number(namesPicture(text));
      });
      return ++rows < ROWS_TO_LOOK_AT;
    });
    const others = columns.filter(({ key, filled }) => key !== '' && key !== keyOf(label) && filled > 0);
    const withSuffixes = others.filter(({ filled, pictures }) => pictures > filled / 2);
    // Without a folder, an id is no reason to search the disk.
    const byName = others.filter(({ key }, i) => FILE_WORD.test(key) || (hasFolder && (key === 'id' || i === 0)));
    const rank = ({ key }: { key: string }): number =>
      2 * Number(COMPANION_WORD.test(key)) - Number(FILE_WORD.test(key));
    return (withSuffixes.length > 0 ? withSuffixes : byName)
      .sort((a, b) => rank(a) - rank(b))
      .map(({ name }) => ({ name, format, hasSuffixes: withSuffixes.length > 0 }));
  });
}
