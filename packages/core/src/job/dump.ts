import { z } from 'zod';

// YAML reads the name of a layer in a list as a number.
const names = z.array(z.union([z.string(), z.number().transform(String)])).default([]);

/** A job's `dump`: what each party writes down about some of its steps, for its own eyes. */
export const dumpSettings = z
  .strictObject({
    /** Whose outputs and their gradients are written, row by row. */
    layers: names,
    /** Tensors by name, or layers for all of their tensors. */
    parameters: names,
    /** In each round. */
    steps: z.int().min(1).max(10_000).default(1),
    /** Of each step's batch, from its start. */
    rows: z.int().min(1).default(64),
    /** For the whole run. The oldest files make room. */
    max_megabytes: z.number().positive().default(256),
  })
  .refine(({ layers, parameters }) => layers.length + parameters.length > 0, 'list its layers, parameters or both.');

export type DumpSettings = z.output<typeof dumpSettings>;
