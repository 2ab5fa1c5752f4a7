import { TrainedModel, type ModelChoice } from '#trainers';
import type { Context } from './context.js';
import type { RuntimeFlags } from './declare/flags.js';

/** The model that a command's argument and flags name. */
export function loadModel(
  path: string,
  flags: ModelChoice & RuntimeFlags & { readonly threshold?: number },
  { plugins, log }: Context,
): Promise<TrainedModel> {
  const { best, last, ema, threshold, device, threads } = flags;
  return TrainedModel.load(path, { best, last, ema, threshold, device, threads, plugins, log });
}
