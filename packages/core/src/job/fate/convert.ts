import { EntenteError } from '../../errors.js';
import { canonicalJson, type JsonObject } from '../../json.js';
import { readViews, type KeysAt } from './conf.js';
import { ConversionLog, type ConversionNote } from './conversion-log.js';
import { convertDataset } from './dataset.js';
import { convertLoss, convertNet, convertOptimizer, kindOf } from './defines.js';
import { convertTrainer, type Training } from './trainer.js';
import type { View } from './view.js';

export interface Conversion {
  /** The equivalent job, as a user would write it. */
  readonly job: JsonObject;
  readonly notes: readonly ConversionNote[];
  /** The plugins that stand for `CustModel` and `CustLoss`. */
  readonly plugins: readonly { readonly kind: 'layer' | 'loss'; readonly name: string }[];
}

/** All that one party would do in FATE. */
interface Plan extends Training {
  readonly seed: number;
  readonly net: JsonObject;
  readonly loss: JsonObject;
  readonly optimizer: JsonObject;
  readonly dataset: JsonObject;
}

// What a federation must agree on, by FATE's names. FATE itself checks none of it.
const SHARED = {
  net: 'nn_define',
  loss: 'loss',
  seed: 'torch_seed',
  rounds: 'the number of rounds (epochs over aggregate_every_n_epoch)',
  weighted: 'weighted_aggregation',
  task: 'task_type',
  dataset: 'the data set or its label column',
} satisfies Partial<Record<keyof Plan, string>>;

/** Turns a FATE 1.11 Homo-NN job conf into a job. */
export function convertConf(conf: Readonly<Record<string, unknown>>, keysAt: KeysAt): Conversion {
  const notes = new ConversionLog();
  const views = readViews(conf, keysAt, notes);
  const plans = new Map([...views.parties].map(([party, view]) => [party, planOf(party, view, notes)]));
  const [plan] = [...plans.values()] as [Plan];
  const arbiter = views.arbiter.trainer_name ? convertTrainer(views.arbiter, notes) : plan;
  checkAgreement([...plans, ['the arbiter', { ...plan, rounds: arbiter.rounds }]]);
  const all = [...plans.values(), arbiter];
  if (all.some(({ earlyStop }) => earlyStop && canonicalJson(earlyStop) !== canonicalJson(arbiter.earlyStop))) {
    notes.warn("a party's own early_stop and tol have no effect: as in FATE, only the arbiter's count.");
  }
  const { trainer, partySettings } = localSettings(plans);
  const job = {
    parties: [...plans.keys()],
    rounds: plan.rounds,
    seed: plan.seed,
    task: plan.task === 'auto' ? undefined : plan.task,
    nn_define: plan.net,
    loss: plan.loss,
    optimizer: plan.optimizer,
    trainer: { name: 'fedavg', ...trainer, optimizer_state: 'keep' },
    dataset: plan.dataset,
    strategy: { name: 'fedavg', weighted: plan.weighted },
    party_settings: partySettings,
    callbacks: arbiter.earlyStop && [{ name: 'convergence', ...arbiter.earlyStop }],
    validation: validationOf([...plans.values()], notes),
    secure_aggregation: all.some(({ secure }) => secure),
  };
  // The round trip drops the keys that are not set.
  return {
    job: JSON.parse(JSON.stringify(job)) as JsonObject,
    notes: notes.list(),
    plugins: pluginsOf([...views.parties.values()][0]!),
  };
}

function planOf(party: string, view: View, notes: ConversionLog): Plan {
  const required = <K extends 'nn_define' | 'loss' | 'optimizer' | 'trainer_name'>(key: K): NonNullable<View[K]> => {
    const field = view[key];
    if (field) return field;
    const message = `component_parameters: the Homo-NN component has no ${key} for ${party}. Add it under common; a conf cannot take it from a saved model.`;
    throw new EntenteError('job', message);
  };
  const net = convertNet(required('nn_define'));
  const loss = convertLoss(required('loss'));
  const optimizer = convertOptimizer(required('optimizer'), notes);
  required('trainer_name');
  const training = convertTrainer(view, notes);
  const dataset = convertDataset(view, { net, loss, task: training.task }, notes);
  return { ...training, seed: view.torch_seed?.value ?? 100, net, loss, optimizer, dataset };
}

function checkAgreement(plans: readonly (readonly [string, Plan])[]): void {
  const [first, reference] = plans[0]!;
  for (const [key, name] of Object.entries(SHARED) as [keyof typeof SHARED, string][]) {
    const other = plans.find(([, plan]) => canonicalJson(plan[key]) !== canonicalJson(reference[key]));
    if (!other) continue;
    const [ours, theirs] = [reference[key], other[1][key]];
    const values =
      typeof ours === 'object' || typeof theirs === 'object' ? '' : ` (${String(ours)} and ${String(theirs)})`;
    throw new EntenteError(
      'job',
      `component_parameters.role: ${first} and ${other[0]} differ in ${name}${values}. Make them agree, and mind that a role's "param" replaces the common one whole.`,
    );
  }
}

/** In FATE each party validates by itself. Here they do it together, as often as the keenest asks. */
function validationOf(plans: readonly Plan[], notes: ConversionLog): JsonObject | undefined {
  const asked = new Set(plans.flatMap(({ validateEvery }) => validateEvery ?? []));
  if (asked.size > 1)
    notes.warn('validation_freqs differs between the parties. All validate at the shortest interval.');
  return asked.size > 0 ? { every: Math.min(...asked) } : undefined;
}

/** The first party's optimizer and trainer settings become the job's, and the others list what differs. */
function localSettings(plans: ReadonlyMap<string, Plan>): { trainer: JsonObject; partySettings?: JsonObject } {
  const all = [...plans.values()];
  const hasLeftovers = all.some(({ settings }) => settings.total_epochs % settings.local_epochs !== 0);
  const trainerOf = ({ settings }: Plan): JsonObject => ({
    ...settings,
    ...(!hasLeftovers && { total_epochs: undefined }),
  });
  const [trainer, optimizer] = [trainerOf(all[0]!), canonicalJson(all[0]!.optimizer)];
  const own = [...plans].flatMap(([party, plan]) => {
    const changes = Object.entries(trainerOf(plan)).filter(([key, value]) => value !== trainer[key]);
    const settings = {
      optimizer: canonicalJson(plan.optimizer) === optimizer ? undefined : plan.optimizer,
      trainer: changes.length > 0 ? Object.fromEntries(changes) : undefined,
    };
    return (settings.optimizer ?? settings.trainer) ? [[party, settings] as const] : [];
  });
  return { trainer, partySettings: own.length > 0 ? Object.fromEntries(own) : undefined };
}

function pluginsOf({ nn_define: net, loss }: View): Conversion['plugins'] {
  const layers = Object.values(net!.value).filter((layer) => kindOf(layer) === 'CustModel');
  return [
    ...layers.map((layer) => ({ kind: 'layer' as const, name: layer.class_name as string })),
    ...(loss!.value.loss_fn === 'CustLoss' ? [{ kind: 'loss' as const, name: loss!.value.class_name as string }] : []),
  ];
}
