import { join } from 'node:path';
import { z } from 'zod';
import { JsonFormat } from '#core';
import type { Model } from '#trainers';

export const NET_FILE = 'net.json';

const shape = z.array(z.int()).readonly();

export const netFile = new JsonFormat(
  1,
  z.object({
    input_shape: shape,
    layers: z.array(z.object({ name: z.string(), type: z.string(), output_shape: shape, parameters: z.number() })),
    parameters: z.number(),
  }),
);

/** Stores the net's layers in a run folder, so that they can be shown without the plugins that build them. */
export async function saveNet(folder: string, { schema, layers, parameterCount }: Model): Promise<void> {
  const net = {
    input_shape: schema.rowShape,
    layers: layers.map(({ name, type, outputShape, parameterCount: parameters }) => ({
      name,
      type,
      output_shape: outputShape,
      parameters,
    })),
    parameters: parameterCount,
  };
  await netFile.write(join(folder, NET_FILE), net, { durable: false });
}
