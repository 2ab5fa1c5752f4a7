import {
  conflict,
  jsonDigest,
  quote,
  type EntenteError,
  type Job,
  type Logger,
  type PrivacyCost,
  type PrivacySettings,
  type Registry,
} from '#core';
import type { Dataset } from '#data';
import { invalidJob, type Runtime } from '#engine';
import type { Model } from '../model/model.js';
import type { EpochSteering } from '../training/course.js';
import type { TrainingObserver } from '../training/observer.js';
import type { TrainerSetup, TrainResult } from '../training/plugin.js';
import type { LoopSettings } from '../training/settings.js';
import type { StepHooks } from '../training/step.js';
import { Clipping } from './clipping.js';
import { PrivateLoop } from './private-loop.js';
import type { Protection } from './protection.js';

/** The secret key for some steps' sampling and noise, and the noise multiplier that was paid for. */
export interface Paid {
  readonly key: Uint8Array;
  readonly noise: number;
}

/**
 * Records a cost for good, with more noise if the run's `laterSteps` need that. `inputs` is a digest of all that the
 * trainer gave the loop. A key may be given twice only if those, the cost and the whole task are the same.
 */
export type Charge = (cost: PrivacyCost, inputs: string, laterSteps: number) => Promise<Paid>;

/** Whoever hears of a round's epochs. They come from the guard, since a trainer could put its own in a round. */
export interface Audience {
  readonly observer?: TrainingObserver | undefined;
  readonly steering?: EpochSteering | undefined;
}

/** What the private loop has and its trainer has not. */
export interface Vault {
  readonly data: Dataset;
  readonly privacy: PrivacySettings;
  readonly protection: Protection;
  readonly rounds: number;
  /** For the job's net, with whatever layers frozen. */
  readonly clipping: (model: Model) => Clipping;
  readonly runtime: Runtime;
  readonly log: Logger;
  readonly charge: Charge;
  readonly audience: () => Audience;
  readonly noteLoss: (loss: number) => void;
}

interface GuardOptions {
  readonly job: Job;
  readonly privacy: PrivacySettings;
  readonly protection: Protection;
  readonly model: Model;
  readonly data: Dataset;
  readonly runtime: Runtime;
  readonly registry: Registry;
  readonly log: Logger;
}

const GUARDS = new WeakMap<Dataset, PrivacyGuard>();

/** The private loop for a trainer's setup, if its data is under guard. */
export function privateLoopFor(setup: TrainerSetup<LoopSettings>, hooks: StepHooks): PrivateLoop | undefined {
  return GUARDS.get(setup.data)?.loopFor(setup, hooks);
}

/**
 * Stands between a trainer and the rows. The trainer gets data sets that cannot be read, and only the built-in loop
 * finds the real one behind them. So all that a trainer can return, keep or measure follows from noisy gradients.
 */
export class PrivacyGuard {
  readonly #loops: PrivateLoop[] = [];
  #round: (Audience & { readonly charge: Charge; calls: number; loss: number }) | undefined;

  private constructor(private readonly options: GuardOptions) {}

  /** Throws if privacy does not cover the data, the net or the loss. */
  static async open(options: GuardOptions): Promise<PrivacyGuard> {
    const { model, data } = options;
    if (data.overlaps) throw conflict('privacy', 'overlap');
    new Clipping(model, options).step({ rows: 2, like: await data.read(new Uint32Array(1)), bound: 1 });
    return new PrivacyGuard(options);
  }

  /** The data sets as the trainer gets them. */
  sealed(validation: Dataset | undefined): Pick<TrainerSetup, 'data' | 'validation'> {
    const read = (): never => {
      throw this.#refusal('reads rows itself, which would get round the clipping and the noise');
    };
    const data = { rows: this.options.protection.count, read };
    GUARDS.set(data, this);
    return { data, validation: validation && { rows: validation.rows, read } };
  }

  loopFor(setup: TrainerSetup<LoopSettings>, hooks: StepHooks): PrivateLoop {
    const { job, model, ...options } = this.options;
    if (setup.model !== model) throw this.#refusal("trains another net than the job's");
    const loop = new PrivateLoop(setup, hooks, {
      ...options,
      rounds: job.rounds,
      clipping: (net) => new Clipping(net, this.options),
      audience: () => this.#round ?? {},
      charge: (...terms) => this.#charge(...terms),
      noteLoss: (loss) => {
        if (this.#round) this.#round.loss = loss;
      },
    });
    this.#loops.push(loop);
    return loop;
  }

  /** What all of the job's rounds cost, if the trainer's loop runs once in each. Throws if it has made none. */
  plannedCost(): PrivacyCost {
    const [loop] = this.#loops;
    if (!loop) throw this.#refusal("does not make the built-in loop in create, on the party's data as it is");
    return loop.cost(1, this.options.job.rounds);
  }

  /** Runs a trainer's round. The result has the party's true loss, which must not leave it. */
  async during(
    { charge, ...audience }: Audience & { readonly charge: Charge | undefined },
    train: () => Promise<TrainResult>,
  ): Promise<TrainResult> {
    const round = (this.#round = charge && { ...audience, charge, calls: 0, loss: NaN });
    try {
      return { ...(await train()), loss: round?.loss ?? NaN };
    } finally {
      this.#round = undefined;
    }
  }

  #charge(cost: PrivacyCost, inputs: string, laterSteps: number): Promise<Paid> {
    const round = this.#round;
    if (!round) throw this.#refusal('runs the loop outside a round that a ledger pays for');
    if (++round.calls > 1 && this.options.privacy.epsilon !== undefined) {
      throw invalidJob(
        'privacy.epsilon: the noise is set for one run of the loop in a round, but the trainer makes more. Give noise_multiplier instead.',
      );
    }
    return round.charge(cost, jsonDigest([round.calls, inputs]), laterSteps);
  }

  #refusal(fault: string): EntenteError {
    return invalidJob(`privacy: the trainer ${quote(this.options.job.trainer.name)} ${fault}. Use another trainer.`);
  }
}
