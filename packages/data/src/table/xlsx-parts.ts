// A workbook is a zip file of XML parts, as ECMA-376 describes them.
import { posix } from 'node:path';
import { Parser } from 'saxen';
import { MAX_CELL_BYTES } from '../limits.js';
import type { ZipEntry } from '../zip.js';
import { BUILT_IN_FORMATS, numberReader, type NumberReader } from './xlsx-formats.js';

export const WORKBOOK_PART = 'xl/workbook.xml';

/** Looks up an attribute. Like the names of tags, it has no prefix. */
type Attribute = (name: string) => string | undefined;

interface XmlListener {
  readonly open?: (tag: string, attribute: Attribute) => void;
  /** `text` is what stood since the last tag. */
  readonly close?: (tag: string, text: string) => void;
}

const local = (name: string): string => name.slice(name.indexOf(':') + 1);

/** The parser would cut a numbered character to 16 bits. */
function withWideCharacters(text: string): string {
  if (!text.includes('&#')) return text;
  return text.replace(/&#(\d{5,7}|x[\da-f]{5,6});/gi, (entity, digits: string) => {
    const point = Number(`0${digits}`);
    return point > 0xffff ? String.fromCodePoint(point) : entity;
  });
}

export async function readXml({ chunks }: ZipEntry, { open, close }: XmlListener): Promise<void> {
  let [text, sinceTag] = ['', 0];
  const parser = new Parser()
    .on('openTag', (tag, attributes, decode) => {
      [text, sinceTag] = ['', 0];
      open?.(local(tag), (name) => {
        const all = attributes();
        const value = all[name === 'id' ? (Object.keys(all).find((key) => local(key) === name) ?? name) : name];
        return value && decode(withWideCharacters(value));
      });
    })
    .on('text', (part, decode) => (text += decode(withWideCharacters(part))))
    .on('cdata', (part) => (text += part))
    .on('closeTag', (tag) => close?.(local(tag), text));
  const decoder = new TextDecoder();
  for await (const chunk of chunks()) {
    // The parser goes over an unfinished text again with every chunk.
    if ((sinceTag += chunk.length) > MAX_CELL_BYTES) throw new Error('a text is longer than any cell');
    parser.write(decoder.decode(chunk, { stream: true }));
  }
  parser.end();
}

/** Joins the runs of a string, without the reading aids that Japanese text carries. */
export class RichText {
  #text = '';
  #inAid = false;

  open(tag: string): void {
    if (tag === 'rPh') this.#inAid = true;
  }

  close(tag: string, text: string): void {
    if (tag === 'rPh') this.#inAid = false;
    else if (tag === 't' && !this.#inAid) this.#text += text;
  }

  take(): string {
    const text = unescaped(this.#text);
    this.#text = '';
    return text;
  }
}

/** Characters that XML cannot hold are written as `_x000D_`. */
export function unescaped(text: string): string {
  return text.replace(/_x([\da-f]{4})_/gi, (_, code: string) => String.fromCharCode(parseInt(code, 16)));
}

export interface SheetEntry {
  readonly name: string;
  readonly hidden: boolean;
  /** Absent for a chart, or anything else without cells. */
  readonly part: ZipEntry | undefined;
}

/** All of a workbook but its cells. */
export interface Workbook {
  readonly sheets: readonly SheetEntry[];
  readonly strings: readonly string[];
  /** By a cell's style. */
  readonly readers: readonly NumberReader[];
  /** Its writer asks for every formula to be computed, which a program does that cannot compute them. */
  readonly uncomputed: boolean;
}

const isSet = (flag: string | undefined): boolean => flag === '1' || flag === 'true';

export async function readWorkbook(entries: readonly ZipEntry[]): Promise<Workbook> {
  const byName = new Map(entries.map((entry) => [entry.name.toLowerCase(), entry]));
  const partAt = (name: string): ZipEntry => {
    const part = byName.get(posix.resolve('/xl', name).slice(1).toLowerCase());
    if (!part) throw new Error(`it lacks ${name}`);
    return part;
  };
  const links = new Map<string | undefined, { kind: string; target: string }>();
  await readXml(partAt('_rels/workbook.xml.rels'), {
    open: (_, of) => links.set(of('Id'), { kind: posix.basename(of('Type') ?? ''), target: of('Target') ?? '' }),
  });
  const linked = (kind: string, link = [...links.values()].find((own) => own.kind === kind)) =>
    link?.kind === kind ? partAt(link.target) : undefined;

  const sheets: SheetEntry[] = [];
  let [from1904, uncomputed] = [false, false];
  await readXml(partAt('workbook.xml'), {
    open(tag, of) {
      if (tag === 'workbookPr') from1904 ||= isSet(of('date1904'));
      if (tag === 'calcPr') uncomputed = isSet(of('fullCalcOnLoad'));
      if (tag !== 'sheet') return;
      const link = links.get(of('id'));
      const hidden = (of('state') ?? 'visible') !== 'visible';
      sheets.push({ name: unescaped(of('name') ?? ''), hidden, part: link && linked('worksheet', link) });
    },
  });
  const readers = (await readFormats(linked('styles'))).map((format) => numberReader(format, from1904));
  return { sheets, strings: await readStrings(linked('sharedStrings')), readers, uncomputed };
}

async function readStrings(part: ZipEntry | undefined): Promise<string[]> {
  const [strings, rich] = [[] as string[], new RichText()];
  if (!part) return strings;
  await readXml(part, {
    open: (tag) => rich.open(tag),
    close: (tag, text) => (tag === 'si' ? strings.push(rich.take()) : rich.close(tag, text)),
  });
  return strings;
}

/** Each cell style's number format. */
async function readFormats(part: ZipEntry | undefined): Promise<string[]> {
  if (!part) return [];
  const [codes, styles] = [new Map(BUILT_IN_FORMATS), [] as number[]];
  // Named and conditional styles have the same tags.
  let list = '';
  await readXml(part, {
    open(tag, of) {
      if (tag === 'numFmts' || tag === 'cellXfs') list = tag;
      else if (list === 'numFmts' && tag === 'numFmt') codes.set(Number(of('numFmtId')), of('formatCode') ?? '');
      else if (list === 'cellXfs' && tag === 'xf') styles.push(Number(of('numFmtId')));
    },
    close: (tag) => tag === list && (list = ''),
  });
  return styles.map((id) => codes.get(id) ?? '');
}
