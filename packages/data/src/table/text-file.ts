import { contentOf, dataError, headOf, type Chunks } from '../bytes.js';
import { formatAdvice } from './format.js';

export interface TextFile {
  readonly encoding: string;
  /** The start of the text. */
  readonly head: string;
  /** The text as UTF-8, without a byte-order mark. */
  readonly chunks: Chunks;
}

const HEAD_BYTES = 4096;

export async function openText(path: string, declared = 'utf-8'): Promise<TextFile> {
  const { getBOMEncoding, TextDecoder } = await import('@exodus/bytes/encoding.js');
  const content = contentOf(path);
  // A mark is certain, so it wins over a job that was written with another party's file in mind.
  const marked = getBOMEncoding(await headOf(content, 3));
  const { encoding } = new TextDecoder(marked ?? declared);
  // Encoding the text again would only give the same bytes.
  const isReady = encoding === 'utf-8' && !marked;
  const chunks = async function* () {
    const decoder = new TextDecoder(encoding, { fatal: true });
    const decode = (chunk?: Buffer) => {
      try {
        const text = decoder.decode(chunk, { stream: chunk !== undefined });
        return isReady && chunk ? chunk : Buffer.from(text);
      } catch {
        throw notText(encoding);
      }
    };
    for await (const chunk of content()) yield decode(chunk);
    yield decode();
  };
  const head = (await headOf(chunks, HEAD_BYTES)).toString();
  if (isBinary(head)) throw notText(encoding);
  return { encoding, head, chunks };
}

/** Zeros and other control characters are valid in any encoding, but no table has many. */
function isBinary(head: string): boolean {
  const controls = head.replace(/[\t\n\r]|\P{Cc}/gu, '').length;
  return controls > 2 && controls > head.length / 20;
}

function notText(encoding: string): Error {
  return dataError(
    `it is not valid ${encoding} text. Save it as UTF-8 ("CSV UTF-8" in Excel), or name its encoding, as in ${formatAdvice('encoding', 'windows-1252')}. If it is not a table in CSV, TSV, JSON Lines, Parquet or xlsx, convert it or, for NumPy and IDX files, set dataset.name to array.`,
  );
}
