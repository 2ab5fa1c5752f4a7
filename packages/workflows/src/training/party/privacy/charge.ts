import { createRequire } from 'node:module';
import { cpus } from 'node:os';
import { jsonDigest, VERSION } from '#core';
import type { Charge } from '#trainers';
import type { TrainInput } from '../../tasks.js';
import type { RoundContext } from '../task-context.js';
import type { Budget } from './budget.js';

const RUNTIME = createRequire(import.meta.url)('onnxruntime-node/package.json') as { version: string };
const MACHINE = [RUNTIME.version, process.arch, cpus()[0]?.model];

/**
 * Pays for a training task. Two results under one noise would give away their difference, so the key is bound to all
 * that can change the result, down to what changes only its rounding. The loop's `inputs` cover the party's saved state
 * and what the strategy and the callbacks ask, as far as they reach the training.
 */
export function chargeFor(
  budget: Budget,
  {
    round,
    countedRounds = 0,
    model,
    take,
  }: Pick<TrainInput, 'round' | 'countedRounds'> & { model: string; take: number | undefined },
  context: RoundContext,
): Charge {
  const { party, accepted, net } = context;
  const { device = 'cpu', threads = 1 } = party.options;
  const facts = {
    run: accepted.offer.runId,
    job: accepted.digest,
    round,
    model,
    ...(take !== undefined && { take }),
    schema: net.model.schema,
    data: budget.fingerprint,
    software: [VERSION, accepted.offer.plugins, device, threads, ...MACHINE],
  };
  let calls = 0;
  return (cost, inputs, laterSteps) => {
    const steps = net.trainer.plannedCost!.steps - cost.steps - laterSteps;
    const before = calls++ === 0 ? { counted: countedRounds, steps } : undefined;
    return budget.charge({ task: jsonDigest([facts, cost, inputs]), round, before }, cost, laterSteps);
  };
}
