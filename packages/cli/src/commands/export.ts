import { openModel, quote, writeAtomic, writeSafetensors, type OpenedModel } from '#core';
import type { TrainerPlugin } from '#trainers';
import type { Context } from '../context.js';
import { prepareOutput } from './output.js';

interface Options {
  readonly format: 'onnx' | 'safetensors';
  readonly out: string;
  readonly force?: boolean;
  readonly best?: boolean;
}

/** `entente export`. */
export async function run([path = '']: readonly string[], options: Options, context: Context): Promise<void> {
  const opened = await openModel(path, options);
  const { weights, meta, round } = opened.checkpoint;
  await prepareOutput(options, [opened.path]);
  if (options.format === 'onnx') {
    await writeAtomic(options.out, await onnxOf(opened, context));
  } else {
    const metadata = { format: 'pt', nn_define: JSON.stringify(meta.nnDefine), schema: JSON.stringify(meta.schema) };
    await writeSafetensors(options.out, weights, metadata);
  }
  context.log.info(`Wrote round ${round} to ${options.out}. \`entente inspect\` shows its inputs and classes.`);
}

async function onnxOf(opened: OpenedModel, { plugins, log }: Context): Promise<Uint8Array> {
  const { createRegistry, exportOnnx, rebuild } = await import('#trainers');
  const registry = createRegistry(plugins);
  const { model, weights } = rebuild(opened, registry);
  const { name } = opened.checkpoint.meta.trainer;
  const trainer = registry.find<TrainerPlugin>('trainer', name);
  if (!trainer || 'predict' in trainer) {
    log.warn(`The file holds the net alone. Any predict that the trainer ${quote(name)} has of its own is not in it.`);
  }
  return exportOnnx(model, weights);
}
