import { EntenteError, listOf, openModel, quote, writeAtomic, writeSafetensors } from '#core';
import type { DataSchema, Logger, OpenedModel } from '#core';
import type { TrainerPlugin } from '#trainers';
import type { Context } from '../context.js';
import { prepareOutput } from './output.js';

interface Options {
  readonly format: 'onnx' | 'safetensors';
  readonly out: string;
  readonly force?: boolean;
  readonly best?: boolean;
}

/** Rounding to float32 moves a number by up to this part of it. */
const FLOAT32_ROUNDING = 2 ** -24;
/** An error of this many deviations in an input can show in a score's fourth digit. */
const NOTICEABLE = 1e-3;

/** `entente export`. */
export async function run([path = '']: readonly string[], options: Options, context: Context): Promise<void> {
  const suffix = /\.(onnx|safetensors)$/i.exec(options.out)?.[1]?.toLowerCase() ?? options.format;
  if (suffix !== options.format) {
    throw new EntenteError('usage', `--format is ${options.format}, but --out ends in .${suffix}. Change either.`);
  }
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
  const { createRegistry, exportOnnx, rebuild, requirePersonalLayers } = await import('#trainers');
  const registry = createRegistry(plugins);
  const { model, weights } = rebuild(opened, registry);
  requirePersonalLayers(opened, model);
  const { name } = opened.checkpoint.meta.trainer;
  const trainer = registry.find<TrainerPlugin>('trainer', name);
  if (!trainer || 'predict' in trainer) {
    log.warn(`The file holds the net alone. Any predict that the trainer ${quote(name)} has of its own is not in it.`);
  }
  warnOfCoarseInputs(model.schema, log);
  return exportOnnx(model, weights);
}

/** `predict` scales in float64, but the graph gets its raw numbers as float32. */
function warnOfCoarseInputs({ columns, standardised }: DataSchema, log: Logger): void {
  const coarse = columns.filter(
    (column) => column.kind === 'number' && Math.abs(column.mean) * FLOAT32_ROUNDING > NOTICEABLE * column.deviation,
  );
  if (!standardised || coarse.length === 0) return;
  log.warn(
    `The file's float32 input is too coarse for ${listOf(coarse.map(({ name }) => quote(name)))}, whose values are large and close together, so its scores will differ from predict's. To avoid that, subtract a constant from such a column and train again.`,
  );
}
