import { z } from 'zod';
import { count, onlyDefault } from '../arguments.js';
import { invalidJob } from '../errors.js';
import { where, withGradient } from '../graph/functions.js';
import { workingAxis } from '../graph/shapes.js';
import { inputSize, uniformByFanIn } from './checks.js';
import { builtInLayer, withLazyForm } from './plugin.js';

const linear = builtInLayer(
  'Linear',
  z.strictObject({
    in_features: count.optional().describe('Inferred if it is left out.'),
    out_features: count,
    bias: z.boolean().default(true),
  }),
  (x, { settings, parameter }) => {
    if (x.shape.length < 2)
      throw invalidJob('its input has one number for each row and no axis of features. Put an Unsqueeze before it.');
    const inputs = inputSize(x, workingAxis(x.shape, -1), 'in_features', settings.in_features);
    const initial = uniformByFanIn(inputs);
    const y = x.matmul(parameter('weight', [settings.out_features, inputs], initial).transpose());
    return settings.bias ? y.add(parameter('bias', [settings.out_features], initial)) : y;
  },
);

const embedding = builtInLayer(
  'Embedding',
  z.strictObject({
    num_embeddings: count.max(2 ** 24),
    embedding_dim: count,
    padding_idx: z.int().optional(),
    // It matters only with max_norm, which is not implemented.
    norm_type: z.number().optional().describe('Accepted, and changes nothing.'),
    scale_grad_by_freq: onlyDefault(false),
    sparse: onlyDefault(false),
    _freeze: onlyDefault(false),
  }),
  (x, { settings: { num_embeddings: rows, embedding_dim: width, padding_idx: given }, parameter }) => {
    if (given !== undefined && (given < -rows || given >= rows)) {
      throw invalidJob(`padding_idx is ${given}, but the table has ${rows} rows. Use one of them.`);
    }
    const padding = given === undefined ? undefined : (given + rows) % rows;
    const table = parameter('weight', [rows, width], (random, i) =>
      Math.floor(i / width) === padding ? 0 : random.normal(),
    );
    // The runtime would count a negative position from the end. Past the end, it stops the run.
    const positions = where(
      x
        .floor()
        .clamp(0, rows - 1)
        .equal(x),
      x,
      rows,
    );
    const found = table.lookup(positions);
    return padding === undefined
      ? found
      : withGradient(found, [[found, (g) => g.mul(x.sub(padding).abs().sign().unsqueeze(-1))]]);
  },
);

export const DENSE_LAYERS = [
  ...withLazyForm(linear),
  embedding,
  builtInLayer('Identity', z.strictObject({}), (x) => x),
];
