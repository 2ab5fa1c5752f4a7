import {
  counted,
  EntenteError,
  formatMeasures,
  formatShape,
  listOf,
  printable,
  quote,
  type Job,
  type ModelTensor,
} from '#core';
import { createRegistry } from '#trainers';
import { dryRunScript, type ScriptReply } from '#workflows';
import { aligned, sections } from '../layout.js';
import { withLimits } from '../party-flags.js';
import { untilStopped } from '../signals.js';
import { checkAsServer, type CheckRequest } from './request.js';

/** `entente check --run`: what the party's own script made of one round. */
export async function reportOnExternalJob(
  job: Job,
  { flags, within, plugins, log, ...request }: CheckRequest,
): Promise<string> {
  const { data, name, run: command, runTimeout: timeout } = flags;
  const policy = withLimits(request.policy, flags);
  within(() => checkAsServer(job, plugins, log));
  if (flags.dataFormat) throw new EntenteError('usage', 'A script cannot use --data-format. Leave it out.');
  if (command === undefined)
    throw new EntenteError(
      'usage',
      'This job has each party train with its own script. Give it, as in --run "python train.py".',
    );
  const registry = createRegistry(plugins);
  const { model, trained, validated, unchanged, consent } = await untilStopped((signal) =>
    dryRunScript(job, { command, timeout, data, name, policy, registry, log, signal }),
  );
  const use = ({ frozen, personal, role }: ModelTensor): string =>
    frozen ? 'frozen' : personal ? 'personal' : role === 'parameter' ? 'trained' : 'averaged';
  const outcome = ({ rows, loss, measures }: ScriptReply): string =>
    `${counted(rows, 'row')}: ${formatMeasures({ ...(loss !== undefined && { loss }), ...measures })}.`;
  return sections(
    aligned([
      ['Tensor', 'Type', 'Shape', 'Is'],
      ...model.tensors.map((spec) => [spec.name, spec.dtype, formatShape(spec.shape), use(spec)]),
    ]),
    [`The script trained on ${outcome(trained)}`, ...(validated ? [`It validated on ${outcome(validated)}`] : [])]
      .map(printable)
      .join('\n'),
    unchanged.length > 0 &&
      `It left ${listOf(unchanged.map(quote), 6)} unchanged. What is never trained travels only once if model.frozen lists it.`,
    consent,
  );
}
