import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { canonicalJson, isExternal, NO_EXTRA_DATA, sameShape, type Job, type Logger } from '#core';
import { checkpointName, partyRunFolder, readCheckpoint, runIdSchema, type RoundState } from '#protocol';
import type { ModelLayout } from '#trainers';
import type { OfferDetails } from '../tasks.js';

export const NEW_STATE: RoundState = {
  optimizerState: new Map(),
  extra: NO_EXTRA_DATA,
  residual: new Map(),
  personal: new Map(),
  summary: {},
};

/** What this party had when it was given the model that the run starts from, as far as the new job can use it. */
export async function warmState(
  from: OfferDetails['warmStart'],
  { job, model, folders, log }: { job: Job; model: ModelLayout; folders: readonly string[]; log: Logger },
): Promise<RoundState> {
  // The id becomes part of a path.
  if (!from || !runIdSchema.safeParse(from.runId).success) return NEW_STATE;
  const path = folders
    .map((folder) => join(partyRunFolder(folder, from.runId), checkpointName(from.round)))
    .find(existsSync);
  if (path === undefined) {
    log.warn(
      `It holds no state for the starting model (round ${from.round} of an earlier run), so its optimizer starts anew.`,
    );
    return NEW_STATE;
  }
  const { meta, weights, optimizerState, extra } = await readCheckpoint(path);
  const held = model.tensors.filter(({ name }) => weights.has(name) && !model.isRedrawn(name));
  const fitting = held.filter(({ name, shape }) => sameShape(weights.get(name)!.shape, shape));
  const personal = new Map(fitting.filter((spec) => spec.personal).map(({ name }) => [name, weights.get(name)!]));
  // An optimizer counts its steps once for all tensors, so it cannot be new for some of them only.
  if (model.reinitializes || fitting.length < held.length) {
    log.info('The net has a new layer, so the optimizer starts anew.');
    return { ...NEW_STATE, personal };
  }
  if (isExternal(job)) {
    // A script's state usually holds its optimizer's settings, which would override the new ones.
    const isSame =
      meta.trainer.name === job.trainer.name &&
      canonicalJson([meta.trainer.config ?? {}, meta.tensors]) ===
        canonicalJson([job.trainer.config ?? {}, model.tensors]);
    log.info(
      isSame
        ? "The script's state is restored."
        : "The model or trainer.config has changed, so the script's state starts anew.",
    );
    return { ...NEW_STATE, personal, extra: isSame ? extra : NO_EXTRA_DATA };
  }
  const sameOptimizer = canonicalJson(meta.optimizer) === canonicalJson(job.optimizer);
  log.info(sameOptimizer ? "The optimizer's state is restored." : 'The optimizer has changed, so it starts anew.');
  return {
    ...NEW_STATE,
    personal,
    optimizerState: sameOptimizer ? optimizerState : NEW_STATE.optimizerState,
    extra: meta.trainer.name === job.trainer.name ? extra : NO_EXTRA_DATA,
  };
}
