import { isUtf8 } from 'node:buffer';
import { contentOf, dataError, headOf, type Chunks } from '../bytes.js';
import { formatAdvice } from './settings.js';

export interface TextFile {
  readonly encoding: string;
  /** The start of the text. */
  readonly head: string;
  /** The text as UTF-8, without a byte-order mark. */
  readonly chunks: Chunks;
}

const HEAD_BYTES = 4096;
const MARKS = { '\xef\xbb\xbf': 'utf-8', '\xff\xfe': 'utf-16le', '\xfe\xff': 'utf-16be' };

export async function openText(path: string, declared: string | undefined): Promise<TextFile> {
  const content = contentOf(path);
  const start = await headOf(content, HEAD_BYTES);
  const mark = Object.entries(MARKS).find(([bytes]) => start.toString('latin1', 0, 3).startsWith(bytes));
  // A mark is certain, so it wins over a job that was written with another party's file in mind.
  const given = mark?.[1] ?? (declared === undefined ? wideEncoding(start) : new TextDecoder(declared).encoding);
  const valid = (given ?? 'utf-8') === 'utf-8' && (await isAllUtf8(content));
  const encoding = given ?? (valid ? 'utf-8' : 'windows-1252');
  const chunks = valid && !mark ? content : transcoded(content, encoding);
  const head = (await headOf(chunks, HEAD_BYTES)).toString();
  if (isBinary(head)) {
    throw dataError(
      'it is not a table. Give CSV, TSV, JSON Lines, Parquet or xlsx; for NumPy and IDX files, set dataset.name to array.',
    );
  }
  return { encoding, head, chunks };
}

/** UTF-16 without a mark: in separators, digits and line ends, every other byte is zero. */
function wideEncoding(start: Buffer): string | undefined {
  const zeros = (parity: number) => start.filter((byte, i) => byte === 0 && i % 2 === parity).length;
  const [even, odd] = [zeros(0), zeros(1)];
  if (Math.max(even, odd) <= start.length / 8 || Math.min(even, odd) > Math.max(even, odd) / 8) return undefined;
  return odd > even ? 'utf-16le' : 'utf-16be';
}

function isBinary(head: string): boolean {
  const controls = head.replace(/[\t\n\r]|\P{Cc}/gu, '').length;
  return controls > 2 && controls > head.length / 20;
}

async function isAllUtf8(content: Chunks): Promise<boolean> {
  let carried: Buffer = Buffer.alloc(0);
  for await (const chunk of content()) {
    const bytes = carried.length > 0 ? Buffer.concat([carried, chunk]) : chunk;
    // The last character may go on in the next chunk.
    let cut = bytes.length;
    while (cut > 0 && bytes.length - cut < 3 && bytes[cut - 1]! >> 6 === 0b10) cut--;
    cut = cut > 0 && bytes[cut - 1]! >> 6 === 0b11 ? cut - 1 : bytes.length;
    if (!isUtf8(bytes.subarray(0, cut))) return false;
    carried = bytes.subarray(cut);
  }
  return isUtf8(carried);
}

function transcoded(content: Chunks, encoding: string): Chunks {
  return async function* () {
    const decoder = new TextDecoder(encoding, { fatal: true });
    const decode = (chunk?: Buffer) => {
      try {
        return Buffer.from(decoder.decode(chunk, { stream: chunk !== undefined }));
      } catch {
        const advice = formatAdvice('encoding', 'NAME');
        throw dataError(`it is not valid ${encoding} text. Save it as UTF-8, or name its encoding with ${advice}.`);
      }
    };
    for await (const chunk of content()) yield decode(chunk);
    yield decode();
  };
}
