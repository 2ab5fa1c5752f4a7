import { Random, sizeOf, type Shape, type Tensor } from '#core';
import { Value } from '../graph/graph.js';
import { invert, pick, type Layout } from '../graph/layout.js';
import { RUNTIME_DOMAIN } from '../onnx/proto.js';

/** Seeds of 30 bits, so that the sum of two is still an int32. */
export function drawSeeds(shape: Shape, random: Random): Tensor<'int32'> {
  const data = new Int32Array(sizeOf(shape));
  for (let i = 0; i < data.length; i++) data[i] = random.uint32() >>> 2;
  return { dtype: 'int32', shape, data };
}

interface NoiseRequest {
  /** One for each row. */
  readonly seeds: Value;
  readonly shape: Shape;
  readonly rowAxis: number;
  readonly layout: Layout;
  /** Tells this draw from every other in the net. */
  readonly label: string;
}

/**
 * Numbers from 0 to 1, each a hash of its row's seed and its place. The runtime's own random ops keep hidden state,
 * which would make the result depend on where a run was resumed and on how rows are split into batches.
 */
export function uniformNoise({ seeds, shape, rowAxis, layout, label }: NoiseRequest): Value {
  const { graph } = seeds;
  const places = graph.constant(drawSeeds(shape.with(rowAxis, 1), new Random('noise', label)));
  const perRow = seeds.reshape(shape.map((length, axis) => (axis === rowAxis ? length : 1)));
  const sums = graph.node('Add', {}, [places.stored(layout), perRow.stored(layout)], {
    shape: pick(shape, invert(layout)),
  });
  const hashes = new Value(graph, sums, layout).apply('Kernel', {
    type: 'MurmurHash3',
    domain: RUNTIME_DOMAIN,
    attributes: { positive: 0 },
  });
  return hashes
    .cast('float32')
    .mul(2 ** -32)
    .add(0.5);
}
