import { z } from 'zod';
import { EntenteError } from '../../errors.js';
import { parseSettings } from '../../settings.js';
import { quote } from '../../text.js';
import type { Job } from '../job.js';
import type { ConversionLog } from './conversion-log.js';
import type { View } from './view.js';

const positive = z.int().min(1);
const noCollator = z.null('a Hugging Face collator has no equivalent. Remove it.').optional();
const anyCase = (value: unknown) => (typeof value === 'string' ? value.toLowerCase() : value);

const TUNING = {
  cuda: 'each party chooses its own device, with --device',
  pin_memory: "it tunes PyTorch's loader",
  data_loader_worker: "it tunes PyTorch's loader",
  save_to_local_dir: 'models are always saved as files',
  checkpoint_save_freqs: 'every round is saved',
};

const paramSchema = z.strictObject({
  epochs: positive.default(10),
  batch_size: z.union([z.literal(-1), positive]).default(512),
  aggregate_every_n_epoch: positive.nullish(),
  weighted_aggregation: z.boolean().default(true),
  secure_aggregate: z.boolean().default(true),
  early_stop: z.enum(['diff', 'abs']).nullish(),
  tol: z.number().min(0).default(1e-4),
  validation_freqs: positive.nullish(),
  task_type: z.preprocess(anyCase, z.enum(['auto', 'binary', 'multi', 'regression'])).default('auto'),
  shuffle: z.boolean().default(true),
  collate_fn: noCollator,
  collate_fn_params: noCollator,
  ...Object.fromEntries(Object.keys(TUNING).map((key) => [key, z.unknown().optional()])),
});

/** The parameters of `fedavg_trainer`, in a job's terms. */
export interface Training {
  readonly rounds: number;
  /** In rounds. */
  readonly validateEvery: number | undefined;
  readonly task: Job['task'];
  readonly weighted: boolean;
  readonly secure: boolean;
  readonly earlyStop: { readonly rule: 'diff' | 'abs'; readonly tol: number } | undefined;
  readonly settings: { local_epochs: number; total_epochs: number; batch_size: number; shuffle: boolean };
}

export function convertTrainer({ trainer_name: name, trainer_param: given }: View, notes: ConversionLog): Training {
  if (name && !/^fedavg_trainer(\.py)?$/.test(name.value)) {
    throw new EntenteError(
      'job',
      `${name.place}: the trainer ${quote(name.value)} has no equivalent. Convert the conf with "fedavg_trainer", then name a trainer plugin in the job.`,
    );
  }
  const param = parseSettings(paramSchema, given?.value ?? {}, given?.place ?? '');
  for (const [key, reason] of Object.entries(TUNING)) {
    if ((given?.value[key] ?? null) !== null) notes.ignore(key, reason);
  }
  const localEpochs = Math.min(param.aggregate_every_n_epoch ?? 1, param.epochs);
  const { epochs, batch_size, shuffle, validation_freqs: validationEpochs } = param;
  const validateEvery = validationEpochs ? Math.ceil(validationEpochs / localEpochs) : undefined;
  if (validationEpochs && validationEpochs % localEpochs !== 0) {
    notes.warn(
      `validation_freqs falls inside a round, and only a round's merged model is validated. That happens every ${validateEvery! * localEpochs} epochs instead.`,
    );
  }
  return {
    rounds: Math.ceil(epochs / localEpochs),
    validateEvery,
    task: param.task_type,
    weighted: param.weighted_aggregation,
    secure: param.secure_aggregate,
    earlyStop: param.early_stop ? { rule: param.early_stop, tol: param.tol } : undefined,
    settings: { local_epochs: localEpochs, total_epochs: epochs, batch_size, shuffle },
  };
}
