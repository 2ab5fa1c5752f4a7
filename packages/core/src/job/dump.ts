import { z } from 'zod';

// YAML reads the name of a layer in a list as a number.
const names = z.array(z.union([z.string(), z.number().transform(String)])).default([]);

/** A job's `dump`: what each party writes down about some of its steps, for its own eyes. */
export const dumpSettings = z
  .strictObject({
    layers: names.describe(
      'Whose outputs and their gradients are written, row by row. Named as their tensors begin: 0, or "2.1".',
    ),
    parameters: names.describe('Tensors by name, or layers for all of their tensors.'),
    steps: z
      .int()
      .min(1)
      .max(10_000)
      .default(1)
      .describe("How many steps of each round. They are drawn from the seed, the party's name and the round."),
    rows: z.int().min(1).default(64).describe("How many rows of each step's batch, from its start."),
    max_megabytes: z.number().positive().default(256).describe('For the whole run. The oldest files make room.'),
  })
  .refine(({ layers, parameters }) => layers.length + parameters.length > 0, 'list its layers, parameters or both.');

export type DumpSettings = z.output<typeof dumpSettings>;
