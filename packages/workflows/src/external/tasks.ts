import { z } from 'zod';
import { VALIDATE } from '../training/tasks.js';

/** Asks the first party by name for the weights that its script starts from. They come back as the answer's tensors. */
export const INITIAL_WEIGHTS = { name: 'initial-weights' } as const;

/** The sum is the rows, then the rows times each measure. Without masking they come as the output. */
export const MEASURE = {
  name: 'measure',
  input: VALIDATE.input,
  output: z.object({ rows: z.int().min(1), measures: z.record(z.string(), z.number()) }).optional(),
} as const;
