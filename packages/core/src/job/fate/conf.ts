import { z } from 'zod';
import { EntenteError } from '../../errors.js';
import type { Json, JsonObject } from '../../json.js';
import { parseSettings } from '../../settings.js';
import { quote } from '../../text.js';
import type { ConversionLog } from './conversion-log.js';
import { readOtherComponent } from './other-components.js';
import type { Located, View, Views } from './view.js';

/** The keys of the section at this path, in the file's order. */
export type KeysAt = (path: readonly string[]) => readonly string[];

const sectionOf = <T>(schema: z.ZodType<T>) => z.record(z.string(), schema);
const section = sectionOf(z.custom<Json>());
const components = sectionOf(section);
const byRole = <T extends z.ZodType>(schema: T) => z.strictObject({ guest: schema, host: schema, arbiter: schema });
const partyIds = z.array(z.union([z.int(), z.string()]));

const confSchema = z.strictObject({
  dsl_version: z.unknown().optional(),
  initiator: z.unknown().optional(),
  role: byRole(partyIds.default([])),
  job_parameters: z.strictObject({ common: section.optional(), role: section.optional() }).default({}),
  component_parameters: z.strictObject({
    common: components.default({}),
    role: byRole(sectionOf(components).default({})).prefault({}),
  }),
});

const componentSchema = z.strictObject({
  trainer: z.strictObject({ trainer_name: z.string().nullish(), param: section.nullish() }).nullish(),
  dataset: z.strictObject({ dataset_name: z.string().nullish(), param: section.nullish() }).nullish(),
  torch_seed: z.int().min(0).optional(),
  nn_define: sectionOf(section).nullish(),
  loss: section.nullish(),
  optimizer: section.nullish(),
  ds_config: z.null('DeepSpeed has no equivalent. Remove it.').optional(),
  server_init: z.boolean().optional(),
});

type Conf = z.output<typeof confSchema>;
type Role = keyof Conf['role'];

/** Works out what each party runs: `common`, then the role's overrides in the file's order. */
export function readViews(input: Readonly<Record<string, unknown>>, keysAt: KeysAt, notes: ConversionLog): Views {
  const conf = parseConf(input, notes);
  const reader = new ViewReader(notes);
  const viewOf = (role: Role, index: number): View => reader.read(layersOf(conf, role, index, keysAt));
  const parties = (['guest', 'host'] as const).flatMap((role) =>
    conf.role[role].map((_, index, ids) => [ids.length > 1 ? `${role}-${index}` : role, viewOf(role, index)] as const),
  );
  if (parties.length === 0) throw new EntenteError('job', 'role: there is no guest and no host. List their party ids.');
  return { parties: new Map(parties), arbiter: viewOf('arbiter', 0) };
}

function parseConf(input: Readonly<Record<string, unknown>>, notes: ConversionLog): Conf {
  if ('components' in input) {
    throw new EntenteError('job', "this is a FATE DSL file, which only wires components. Name the job's conf instead.");
  }
  if ('algorithm_parameters' in input || !['2', 2, undefined].includes(input.dsl_version as string)) {
    throw new EntenteError('job', 'dsl_version: only confs of DSL version 2, as FATE 1.11 writes them, can be read.');
  }
  const conf = parseSettings(confSchema, input, '');
  const { job_type: type = 'train', ...tuning } = conf.job_parameters.common ?? {};
  if (type !== 'train') {
    const message = 'job_parameters.common.job_type: only "train" is a job here. Use `entente predict` on a model.';
    throw new EntenteError('job', message);
  }
  const ignored = [...Object.keys(tuning).map((key) => `common.${key}`), ...(conf.job_parameters.role ? ['role'] : [])];
  for (const key of ignored) notes.ignore(`job_parameters.${key}`, "it is for FATE's scheduler");
  for (const [role, overrides] of Object.entries(conf.component_parameters.role)) {
    for (const selector of Object.keys(overrides)) checkSelector(selector, role, conf.role[role as Role].length);
  }
  return conf;
}

function checkSelector(selector: string, role: string, count: number): void {
  if (selector === 'all' || selector.split('|').every((index) => /^\d+$/.test(index) && Number(index) < count)) return;
  throw new EntenteError(
    'job',
    `component_parameters.role.${role}.${selector}: role.${role} has no such party. Give positions in that list from 0 (not party ids), as in "0" or "0|1", or "all".`,
  );
}

function layersOf(conf: Conf, role: Role, index: number, keysAt: KeysAt): Located<Record<string, JsonObject>>[] {
  const { common, role: roles } = conf.component_parameters;
  const overrides = keysAt(['component_parameters', 'role', role])
    .filter((selector) => selector === 'all' || selector.split('|').map(Number).includes(index))
    .map((selector) => ({ value: roles[role][selector]!, place: `component_parameters.role.${role}.${selector}` }));
  return [{ value: common, place: 'component_parameters.common' }, ...overrides];
}

/** Only the DSL file names each component's module, so the Homo-NN component is told by its fields. */
class ViewReader {
  #component: string | undefined;

  constructor(private readonly notes: ConversionLog) {}

  read(layers: readonly Located<Record<string, JsonObject>>[]): View {
    const view: View = {};
    for (const layer of layers) {
      for (const [name, value] of Object.entries(layer.value)) {
        const component = { value, place: `${layer.place}.${name}` };
        if (Object.keys(value).some((key) => key in componentSchema.shape)) this.#apply(name, component, view);
        else readOtherComponent(name, component, view, this.notes);
      }
    }
    return view;
  }

  #apply(name: string, { value, place }: Located, view: View): void {
    this.#component ??= name;
    if (name !== this.#component) {
      const message = `${place}: a job trains one net, and ${quote(this.#component)} is one already. Split the conf, and start the second job from the first with initial_weights.`;
      throw new EntenteError('job', message);
    }
    const { trainer, dataset, torch_seed, nn_define, loss, optimizer, server_init } = parseSettings(
      componentSchema,
      value,
      place,
    );
    if (server_init) this.notes.ignore('server_init', 'the server always makes the first model');
    const at = <T>(key: string, field: T | null | undefined): Located<T> | undefined =>
      field === undefined || field === null ? undefined : { value: field, place: `${place}.${key}` };
    view.trainer_name = at('trainer.trainer_name', trainer?.trainer_name) ?? view.trainer_name;
    view.trainer_param = at('trainer.param', trainer?.param) ?? view.trainer_param;
    view.dataset_name = at('dataset.dataset_name', dataset?.dataset_name) ?? view.dataset_name;
    view.dataset_param = at('dataset.param', dataset?.param) ?? view.dataset_param;
    view.torch_seed = at('torch_seed', torch_seed) ?? view.torch_seed;
    view.nn_define = at('nn_define', nn_define) ?? view.nn_define;
    view.loss = at('loss', loss) ?? view.loss;
    view.optimizer = at('optimizer', optimizer) ?? view.optimizer;
  }
}
