import type { Size } from '#data';

/** One chunk's place along an axis, and its share in each pixel that it covers. */
export interface Stretch {
  readonly start: number;
  readonly weights: Float32Array;
}

/**
 * Chunks that cover `length`, overlapping by half, with weights that add up to 1 in every pixel. A chunk's outer eighth
 * has none, since the net saw padding there, and the next quarter fades in, so that no step is left between chunks.
 * The scene's own edges count in full.
 */
export function stretchesOf(length: number, chunk: number): Stretch[] {
  const last = Math.max(0, length - chunk);
  const stride = Math.max(1, Math.floor(chunk / 2));
  const margin = Math.floor(chunk / 8);
  const totals = new Float64Array(length);
  const stretches = Array.from({ length: Math.ceil(last / stride) + 1 }, (_, i) => {
    const start = Math.min(i * stride, last);
    const weights = new Float32Array(Math.min(chunk, length)).map((_, at) => {
      const depth = Math.min(start === 0 ? Infinity : at, start === last ? Infinity : chunk - 1 - at);
      return depth < margin ? 0 : Math.min(1, (depth - margin + 0.5) / (chunk / 4));
    });
    weights.forEach((weight, at) => (totals[start + at]! += weight));
    return { start, weights };
  });
  return stretches.map(({ start, weights }) => ({
    start,
    weights: weights.map((weight, at) => weight / totals[start + at]!),
  }));
}

/** The blended scores of some columns of a scene, for the lines that chunks are still being added to. */
export class Canvas {
  /** Planes of `size`. NaN where the scene has no data. */
  readonly scores: Float32Array;
  /** The scene's line that is the canvas's first. */
  top = 0;

  constructor(
    readonly left: number,
    readonly size: Size,
    readonly depth: number,
  ) {
    this.scores = new Float32Array(depth * size.height * size.width);
  }

  /** `chunk` holds planes of scores whose lines are `pitch` long. */
  add(chunk: Float32Array, pitch: number, down: Stretch, across: Stretch): void {
    const { height, width } = this.size;
    const [first, end] = [
      Math.max(0, this.left - across.start),
      Math.min(across.weights.length, this.left + width - across.start),
    ];
    for (let plane = 0; plane < this.depth; plane++) {
      for (let y = 0; y < down.weights.length; y++) {
        const from = (plane * chunk.length) / this.depth + y * pitch;
        const to = (plane * height + down.start + y - this.top) * width + across.start - this.left;
        const weight = down.weights[y]!;
        for (let x = first; x < end; x++) this.scores[to + x]! += weight * across.weights[x]! * chunk[from + x]!;
      }
    }
  }

  /** Drops the first lines, which are done. */
  advance(lines: number): void {
    const [area, done] = [this.size.height * this.size.width, lines * this.size.width];
    for (let start = 0; start < this.scores.length; start += area) {
      this.scores.copyWithin(start, start + done, start + area).fill(0, start + area - done, start + area);
    }
    this.top += lines;
  }
}
