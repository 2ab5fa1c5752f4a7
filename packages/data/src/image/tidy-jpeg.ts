const MARKER = 0xff;
const [BASELINE, EXTENDED, SCAN] = [0xc0, 0xc1, 0xda];
/** The end of a sequential scan's header: all 64 coefficients, in full precision. */
const WHOLE_SCAN = [0, 63, 0];

/**
 * A JPEG without two harmless flaws of its header, of which libjpeg warns as it does of lost pixels: stray bytes between
 * segments, and the scan parameters that Samsung's cameras write. The warning's text cannot tell them apart, because
 * libvips mixes up the messages of pictures that it decodes at once.
 */
export function tidyJpeg(file: Buffer): Buffer {
  const parts = [file.subarray(0, 2)];
  let isSequential = false;
  for (let at = 2; at + 4 <= file.length;) {
    const kind = file[at + 1];
    if (file[at] !== MARKER || kind === MARKER || kind === 0) {
      at++;
      continue;
    }
    const end = at + 2 + file.readUInt16BE(at + 2);
    if (kind === SCAN) {
      const scan = Buffer.from(file.subarray(at));
      if (isSequential && end <= file.length && end - at > 4) scan.set(WHOLE_SCAN, end - at - WHOLE_SCAN.length);
      return Buffer.concat([...parts, scan]);
    }
    isSequential ||= kind === BASELINE || kind === EXTENDED;
    parts.push(file.subarray(at, end));
    at = end;
  }
  return file;
}
