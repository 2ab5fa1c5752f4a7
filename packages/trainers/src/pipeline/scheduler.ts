import { floatsOf, type JsonObject, type Tensor, type Tensors } from '#core';
import type { Rows } from '#data';
import { drawSeeds, range } from '#engine';
import { joinParts, type PartLoss } from '../losses/parts.js';
import type { Model } from '../model/model.js';
import type { Round, TrainerSetup } from '../training/plugin.js';
import type { Epoch } from '../training/run-epochs.js';
import { mostInFlight, STAGE_TENSORS, type StageCommand, type StageConnection } from './connection.js';
import { LayerRange } from './layer-range.js';
import type { LossHead } from './loss-head.js';
import { free } from '#engine';
import { microbatchSizes, type PipelineSettings } from './settings.js';

const { input, output, outputGradient, inputGradient } = STAGE_TENSORS;

/** A stage and the layers that it runs. */
export interface Placement {
  readonly connection: StageConnection;
  readonly from: number;
  readonly to: number;
  /** Its row in a profile. */
  readonly lane: string;
}

/** One round's way through the stages, led from the party: every activation and gradient passes through here. */
export class Scheduler {
  /** The last batch's steps. The next batch's passes queue up behind them. */
  #stepping: Promise<unknown> = Promise.resolve();
  #frozen: readonly string[] | undefined;

  constructor(
    private readonly setup: TrainerSetup<PipelineSettings>,
    private readonly stages: readonly Placement[],
    private readonly head: LossHead,
  ) {}

  /** Deals the round's weights and optimizer state out to the stages. */
  async begin({ weights, optimizerState }: Pick<Round, 'weights' | 'optimizerState'>): Promise<void> {
    const { model, optimizer } = this.setup;
    await this.freeze(model);
    await this.#askAll(({ from, to }) => {
      const { tensors, trainable } = new LayerRange(model, from, to);
      const own = tensors.map(({ name }) => [name, weights.get(name)!] as const);
      return [
        { $case: 'begin', value: { from, to } },
        new Map([...own, ...optimizer.startState(trainable, optimizerState)]),
      ];
    });
  }

  async freeze({ frozenLayers: layers }: Model): Promise<void> {
    if (layers === this.#frozen) return;
    this.#frozen = layers;
    await Promise.all(
      this.stages.map(({ connection }) => connection.ask({ $case: 'freeze', value: { layers: [...layers] } })),
    );
  }

  /** Takes one step on these rows, and gives its loss. */
  async train(positions: Uint32Array, epoch: Epoch): Promise<number> {
    const { data, settings, job } = this.setup;
    const sizes = microbatchSizes(positions.length, settings.microbatches);
    await this.head.prepare(sizes);
    const window = mostInFlight(this.stages.length);
    const microbatches: Promise<PartLoss>[] = [];
    const learns = epoch.model.trainable.length > 0;
    let start = 0;
    for (const [index, size] of sizes.entries()) {
      const rows = await data.read(positions.subarray(start, (start += size)), epoch.augment);
      // A forward pass starts as a backward pass ends, so a stage holds the activations of this many at most.
      if (index >= window) await microbatches[index - window];
      const microbatch = this.#runMicrobatch(rows, { seeds: drawSeeds([size], epoch.seeds), index, learns });
      // Its failure is met where it is awaited, and a later one's adds nothing.
      microbatch.catch(() => undefined);
      microbatches.push(microbatch);
    }
    const { loss, divisor } = joinParts(await Promise.all(microbatches), job.loss);
    const scale = await this.#clippingScale(divisor);
    await this.#stepping;
    this.#stepping = this.#askAll(() => [{ $case: 'step', value: { divisor, scale, lr: epoch.lr } }]);
    this.#stepping.catch(() => undefined);
    return loss;
  }

  /** The model's tensors now and, if this is the round's `last` word, the optimizer's state too. */
  async collect(last: boolean): Promise<Tensors> {
    const [, parts] = await Promise.all([this.#stepping, this.#askAll(() => [{ $case: 'collect', value: { last } }])]);
    return new Map(parts.flatMap((part) => [...part]));
  }

  /** One micro-batch, there and back. Each stage works in order of arrival, so none overtakes another. */
  async #runMicrobatch(
    rows: Rows,
    { seeds, index, learns }: { seeds: Tensor; index: number; learns: boolean },
  ): Promise<PartLoss> {
    const details = { microbatch: index + 1 };
    const [forward, backward] = [
      { $case: 'forward', value: { rows: seeds.data.length } },
      { $case: 'backward', value: {} },
    ] as const;
    let values: Tensor = rows.x;
    for (const stage of range(this.stages.length)) {
      const answer: Tensors = await this.#ask(
        stage,
        forward,
        new Map([
          [input, values],
          [STAGE_TENSORS.seeds, seeds],
        ]),
        details,
      );
      if (stage > 0) free([values]);
      values = answer.get(output)!;
    }
    const { gradient: first, ...loss } = await this.head.run(values, rows);
    free([values]);
    let gradient = learns ? first : undefined;
    for (let stage = this.stages.length - 1; gradient; stage--) {
      const answer: Tensors = await this.#ask(stage, backward, new Map([[outputGradient, gradient]]), details);
      free([gradient]);
      gradient = answer.get(inputGradient);
    }
    return loss;
  }

  /** As PyTorch's `clip_grad_norm_`, over the gradients of all stages. */
  async #clippingScale(divisor: number): Promise<number> {
    const most = this.setup.settings.clip_grad_norm;
    if (most === undefined) return 1;
    const parts = await this.#askAll(() => [{ $case: 'norm', value: { divisor } }]);
    const squares = parts.reduce((sum, part) => sum + floatsOf(part, STAGE_TENSORS.squares)[0]!, 0);
    return Math.min(1, most / (Math.sqrt(squares) + 1e-6));
  }

  #askAll(commandFor: (stage: Placement) => readonly [StageCommand, Tensors?]): Promise<Tensors[]> {
    return Promise.all(this.stages.map(async (stage, index) => this.#ask(index, ...commandFor(stage))));
  }

  async #ask(stage: number, command: StageCommand, tensors?: Tensors, details?: JsonObject): Promise<Tensors> {
    const { connection, lane } = this.stages[stage]!;
    const { began, ended, tensors: answer } = await connection.ask(command, tensors);
    this.setup.profile?.add({ lane, name: command.$case, began, ended, idle: 'wait', details });
    return answer;
  }
}
