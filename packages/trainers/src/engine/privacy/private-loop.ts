import { createHash } from 'node:crypto';
import { counted, floatsOf, jsonDigest, noiseFor, SecretStream, specsOf, tensorsDigest } from '#core';
import type { PrivacyCost, Tensors } from '#core';
import { misfit } from '../graph/shapes.js';
import { encodeGraph } from '../onnx/encode.js';
import type { Program } from '../runtime/program.js';
import type { LoopOptions, LoopResult } from '../training/loop.js';
import type { Round, TrainerSetup } from '../training/plugin.js';
import { epochsIn, type LoopSettings } from '../training/settings.js';
import { feedPrefix, type Feeds, type StepHooks } from '../training/step.js';
import type { Vault } from './guard.js';
import { Summer } from './summer.js';
import { buildUpdate } from './update.js';

type Position = Pick<LoopResult, 'weights' | 'optimizerState'>;

/** The compiled hooks and optimizer. The digest covers whatever a hook has built into its graph. */
interface Update {
  readonly program: Program;
  readonly digest: string;
}

/** DP-SGD (Abadi et al. 2016): what the built-in loop does when the job has a `privacy` section. */
export class PrivateLoop {
  readonly #updates = new Map<string, Update>();
  readonly #batchSize: number;
  readonly #rate: number;
  readonly #noise: number;
  #summer: Summer | undefined;

  constructor(
    private readonly setup: TrainerSetup<LoopSettings>,
    private readonly hooks: StepHooks,
    private readonly vault: Vault,
  ) {
    const { batch_size: size } = setup.settings;
    const { data, privacy, rounds } = vault;
    this.#batchSize = size === -1 ? data.rows : Math.min(size, data.rows);
    this.#rate = this.#batchSize / data.rows;
    const { epsilon, delta, noise_multiplier: noise } = privacy;
    this.#noise = noise ?? noiseFor({ epsilon: epsilon!, delta, rate: this.#rate, steps: this.#stepsUpTo(rounds) });
  }

  /** What the job's rounds from `first` to `last` cost. */
  cost(first: number, last = first): PrivacyCost {
    return { rate: this.#rate, noise: this.#noise, steps: this.#stepsUpTo(last) - this.#stepsUpTo(first - 1) };
  }

  /** The result's `loss` is NaN: a trainer may pass on whatever it gets, and the loss has no noise. */
  async train(round: Round, { feeds = {}, epochs }: LoopOptions): Promise<LoopResult> {
    if (epochs)
      throw misfit('privacy: the trainer chooses its own batches, but they must be secret samples. Use another one.');
    const { model, optimizer } = this.setup;
    const [summer, update] = await this.#compile(feeds);
    const { signal, lr } = round;
    const cost = this.cost(round.round);
    const fed = fedTensors(feeds);
    let now: Position = {
      weights: round.weights,
      optimizerState: optimizer.startState(model.trainable, round.optimizerState),
    };
    const key = await this.vault.charge(
      cost,
      jsonDigest([update.digest, lr, [now.weights, now.optimizerState, fed].map(tensorsDigest)]),
    );
    const stream = (use: string): SecretStream => new SecretStream(key, use);
    const [rows, noise, seeds] = [stream('rows'), stream('noise'), stream('seeds')];
    const seen = { sampled: 0, rows: 0, loss: 0 };
    for (let step = 1; step <= cost.steps; step++) {
      signal.throwIfAborted();
      const positions = rows.sample(this.vault.data.rows, cost.rate);
      const { sums, losses } = await summer.sum(positions, { weights: now.weights, seeds, signal });
      for (const name of sums.keys())
        noise.addNoise(floatsOf(sums, name), cost.noise * this.vault.privacy.max_grad_norm);
      now = await this.#move(update.program, now, { lr, inputs: new Map([...fed, ...sums]) });
      seen.sampled += positions.length;
      seen.rows += losses.length;
      for (const loss of losses) seen.loss += loss;
      round.progress(step, cost.steps);
    }
    this.#report(seen);
    return { ...now, steps: cost.steps, loss: NaN };
  }

  /** An epoch takes as many rows as there are, on average, so it need not be a whole number of steps. */
  #stepsUpTo(round: number): number {
    const { settings } = this.setup;
    const epochs = round === 0 ? 0 : (round - 1) * settings.local_epochs + epochsIn(round, settings);
    return Math.floor((epochs * this.vault.data.rows) / this.#batchSize);
  }

  /** Before the charge, so that a hook which is refused costs nothing. */
  async #compile(feeds: Feeds): Promise<[Summer, Update]> {
    const { data, clipping, privacy, runtime } = this.vault;
    const [{ model }, batchSize] = [this.setup, this.#batchSize];
    this.#summer ??= await Summer.compile({ model, data, runtime, clipping, batchSize, bound: privacy.max_grad_norm });
    const key = JSON.stringify(specsOf(fedTensors(feeds)));
    if (!this.#updates.has(key)) {
      const like = await data.read(new Uint32Array(1));
      const divisor = clipping.averages ? batchSize : 1;
      const values = buildUpdate({ ...this.setup, hooks: this.hooks, like, feeds, divisor });
      const digest = createHash('sha256').update(encodeGraph(values).bytes).digest('hex');
      this.#updates.set(key, { program: await runtime.compile(values), digest });
    }
    return [this.#summer, this.#updates.get(key)!];
  }

  async #move(update: Program, now: Position, { lr, inputs }: { lr: number; inputs: Tensors }): Promise<Position> {
    const { optimizer } = this.setup;
    const { weights, optimizerState: state } = now;
    const outputs = await update.run(new Map([...weights, ...state, ...optimizer.inputs(state, { lr }), ...inputs]));
    return {
      weights: new Map(Array.from(weights, ([name, tensor]) => [name, outputs.get(name) ?? tensor])),
      optimizerState: optimizer.nextState(state, outputs),
    };
  }

  #report({ sampled, rows, loss }: { sampled: number; rows: number; loss: number }): void {
    this.vault.noteLoss(loss / rows);
    if (rows === sampled) return;
    this.vault.log.warn(
      `${counted(sampled - rows, 'sampled row')} of ${sampled} had no finite gradient and did not count. Lower optimizer.lr, or scale the data.`,
    );
  }
}

function fedTensors(feeds: Feeds): Tensors {
  return new Map(
    Object.entries(feeds).flatMap(([feed, tensors]) =>
      Array.from(tensors, ([name, tensor]) => [feedPrefix(feed) + name, tensor] as const),
    ),
  );
}
