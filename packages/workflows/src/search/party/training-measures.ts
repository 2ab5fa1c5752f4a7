import type { Finding } from '#client';
import type { wire } from '#protocol';
import { Evaluator } from '#trainers';
import type { RoundWork } from '../../training/party/train.js';
import { ownMeta, type Materials } from '../../training/party/trainer-context.js';
import { tallyRows } from '../../training/party/validation.js';

/** Measures a round's model on the party's training rows. */
export async function measureTraining(
  task: wire.ValidateTask,
  context: RoundWork,
  materials: Materials,
): Promise<Finding> {
  const { party, terms, workbench, work } = context;
  const runtime = materials.runtime.scope();
  const meta = ownMeta(terms, work.meta!);
  const evaluator = new Evaluator({ meta, model: workbench.model, runtime, registry: party.registry });
  const sum = `the training tally of round ${task.round}`;
  const rows = { data: materials.data, people: terms.people.training, evaluator, sum };
  return (await tallyRows(task, context, rows).finally(() => runtime.close())).finding;
}
