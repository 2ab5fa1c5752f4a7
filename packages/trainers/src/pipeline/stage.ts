import { EntenteError, floatTensor, specsOf, zeros, type Tensors, type TensorSpec } from '#core';
import {
  clock,
  ComputeThread,
  copyOf,
  Graph,
  mapValues,
  type Errand,
  type Runtime,
  type StageResult,
  type Values,
} from '#engine';
import type { Model } from '../model/model.js';
import type { Optimizer } from '../optimizers/optimizer.js';
import { mostInFlight, STAGE_TENSORS, type StageCommand, type StageConnection } from './connection.js';
import { boundaryAt, LayerRange, sumName } from './layer-range.js';

export interface StageSetup {
  readonly model: Model;
  readonly optimizer: Optimizer;
  readonly runtime: Runtime;
  /** The trainer's `clip_grad_value`. */
  readonly bound: number | undefined;
  /** Whether it may use up the tensors that it is given, which saves a copy. */
  readonly consumes: boolean;
}

type Terms<Kind extends StageCommand['$case']> = Extract<StageCommand, { $case: Kind }>['value'];

interface CompiledPasses {
  readonly forward: number;
  readonly backward: number | undefined;
  readonly statistics: readonly string[];
}

/** The shelves: weights and optimizer state, this batch's summed gradients, and the sums before the first. */
const [MODEL, SUMS, ZEROS] = ['model', 'sums', 'zeros'];
const [DIVISOR, SCALE] = ['stage/divisor', 'stage/scale'];
const NONE: Tensors = new Map();
const MOVED = floatTensor([]);

/** Trains a range of a net's layers on this machine, as it is told. Weights, gradients and activations stay in its thread. */
export class Stage implements StageConnection {
  readonly #thread: ComputeThread;
  /** By what they were compiled for. They last from round to round, while the range stays the same. */
  readonly #passes = new Map<string, CompiledPasses>();
  readonly #programs = new Map<string, number>();
  readonly #boundaries = new Map<string, Omit<TensorSpec, 'name'>>();
  #model: Model;
  #range: LayerRange | undefined;
  /** The optimizer's state, of which only the counts of steps are kept on this side. */
  #state: { readonly names: readonly string[]; counter: Tensors } | undefined;
  /** The forward passes that wait for their backward pass, oldest first. */
  #waiting: { readonly shelf: string; readonly rows: number; readonly program: number }[] = [];
  #forwards = 0;
  #statistics: Tensors | undefined;
  readonly #preparing: Promise<StageResult>[] = [];

  constructor(private readonly setup: StageSetup) {
    this.#model = setup.model;
    this.#thread = new ComputeThread(setup.runtime);
  }

  /** The tensors that must come with a command. Throws if the command is impossible now. */
  expects({ $case, value }: StageCommand): TensorSpec[] {
    const layers = this.#model.net.length;
    if ($case === 'freeze') return [];
    if ($case === 'begin') {
      if (!(value.from > 0 && value.from < value.to && value.to <= layers))
        throw unexpected('the net has no such layers');
      const { tensors, trainable } = new LayerRange(this.#model, value.from, value.to);
      return [...tensors, ...specsOf(this.setup.optimizer.startState(trainable))];
    }
    if (!this.#range || !this.#state) throw unexpected('the stage has not begun');
    const { from, to } = this.#range;
    if ($case === 'forward') {
      if (value.rows < 1 || this.#waiting.length >= mostInFlight(layers))
        throw unexpected('it has no room for that pass');
      const seeds = { name: STAGE_TENSORS.seeds, dtype: 'int32', shape: [value.rows] } as const;
      return [{ name: STAGE_TENSORS.input, ...this.#boundary(from, value.rows) }, seeds];
    }
    if ($case !== 'backward') return [];
    const [oldest] = this.#waiting;
    if (!oldest) throw unexpected('no forward pass waits for a gradient');
    return [{ name: STAGE_TENSORS.outputGradient, ...this.#boundary(to, oldest.rows) }];
  }

  async ask({ $case, value }: StageCommand, given = NONE): Promise<StageResult> {
    const tensors = this.setup.consumes
      ? given
      : new Map(Array.from(given, ([name, tensor]) => [name, copyOf(tensor)]));
    switch ($case) {
      case 'begin':
        return this.#begin(value, tensors);
      case 'freeze':
        return this.#freeze(value);
      case 'forward':
        return this.#forward(value, tensors);
      case 'backward':
        return this.#backward(tensors);
      case 'norm':
        return this.#norm(value);
      case 'step':
        return this.#step(value);
      case 'collect':
        return this.#collect(value);
    }
  }

  close(): Promise<void> {
    return this.#thread.close();
  }

  #freeze({ layers }: Terms<'freeze'>): StageResult {
    const { model } = this.setup;
    const thawed = model.frozenLayers.filter((name) => !layers.includes(name));
    const added = layers.filter((name) => !model.frozenLayers.includes(name));
    this.#model = model.withFrozen(thawed, false).withFrozen(added);
    this.#range &&= new LayerRange(this.#model, this.#range.from, this.#range.to);
    return { tensors: NONE, began: clock(), ended: clock() };
  }

  #begin({ from, to }: Terms<'begin'>, tensors: Tensors): Promise<StageResult> {
    const moved = this.#range?.from !== from || this.#range.to !== to;
    const unload = moved ? [...this.#programs.values()] : [];
    if (moved) for (const cache of [this.#programs, this.#passes]) cache.clear();
    const range = (this.#range = new LayerRange(this.#model, from, to));
    const own = new Set(range.tensors.map(({ name }) => name));
    const counter = new Map([...tensors].filter(([name, { dtype }]) => dtype === 'int64' && !own.has(name)));
    const names = [...tensors.keys()].filter((name) => !own.has(name) && !counter.has(name));
    [this.#state, this.#waiting, this.#statistics] = [{ names, counter }, [], undefined];
    // Memory that is only ever read takes no room.
    const none = new Map(range.trainable.map(({ name, shape }) => [sumName(name), zeros('float32', shape)]));
    this.#prepare({ unload, clear: 'all' });
    this.#prepare({ put: { shelf: ZEROS, tensors: none } });
    return this.#send({ put: { shelf: MODEL, tensors: new Map([...tensors].filter(([name]) => !counter.has(name))) } });
  }

  async #forward({ rows }: Terms<'forward'>, tensors: Tensors): Promise<StageResult> {
    const bytes = tensors.get(STAGE_TENSORS.input)?.dtype === 'uint8';
    const { forward, backward, statistics } = this.#compilePasses(rows, bytes);
    const shelf = `pass ${this.#forwards++}`;
    if (backward !== undefined) this.#waiting.push({ shelf, rows, program: backward });
    const answer = await this.#send({
      put: { shelf, tensors },
      run: { program: forward, from: [shelf, MODEL], into: shelf, returned: [STAGE_TENSORS.output, ...statistics] },
      clear: backward === undefined ? [shelf] : [],
    });
    // They take effect with the step, since the backward pass must see the tensors that the forward pass saw.
    this.#statistics = new Map(statistics.map((name) => [name, answer.tensors.get(name)!]));
    return { ...answer, tensors: new Map([[STAGE_TENSORS.output, answer.tensors.get(STAGE_TENSORS.output)!]]) };
  }

  #backward(tensors: Tensors): Promise<StageResult> {
    const { shelf, program } = this.#waiting.shift()!;
    return this.#send({
      put: { shelf, tensors },
      run: { program, from: [shelf, MODEL, SUMS, ZEROS], into: SUMS, returned: [STAGE_TENSORS.inputGradient] },
      clear: [shelf],
    });
  }

  #norm({ divisor }: Terms<'norm'>): Promise<StageResult> {
    const program = this.#compile('norm', () => {
      const graph = new Graph();
      const squares = Array.from(this.#gradients(graph).values(), (gradient) => gradient.square().sum());
      return new Map([[STAGE_TENSORS.squares, squares.reduce((a, b) => a.add(b), graph.constant(0))]]);
    });
    return this.#send({
      put: { shelf: SUMS, tensors: new Map([[DIVISOR, floatTensor([divisor], [])]]) },
      run: { program, from: [SUMS, ZEROS], into: SUMS, returned: [STAGE_TENSORS.squares] },
    });
  }

  #step({ divisor, scale, lr }: Terms<'step'>): Promise<StageResult> {
    const { optimizer } = this.setup;
    const [state, { trainable }] = [this.#state!, this.#range!];
    const tensors = new Map([
      ...optimizer.inputs(state.counter, { lr }),
      [DIVISOR, floatTensor([divisor], [])],
      [SCALE, floatTensor([scale], [])],
    ]);
    // It is told which parameters have moved, by the names of the step's outputs.
    state.counter = optimizer.nextState(state.counter, new Map(trainable.map(({ name }) => [name, MOVED])));
    if (this.#statistics?.size) this.#prepare({ put: { shelf: MODEL, tensors: this.#statistics } });
    this.#statistics = undefined;
    if (trainable.length === 0) return this.#send({ clear: [SUMS] });
    const program = this.#compile('step', () => {
      const graph = new Graph();
      const next = optimizer.step(graph.inputs(trainable), this.#gradients(graph, SCALE));
      return new Map([...next.weights, ...next.state]);
    });
    return this.#send({
      put: { shelf: SUMS, tensors },
      run: { program, from: [MODEL, SUMS, ZEROS], into: MODEL, returned: [] },
      clear: [SUMS],
    });
  }

  async #collect({ last }: Terms<'collect'>): Promise<StageResult> {
    const weights = this.#range!.tensors.map(({ name }) => name);
    if (!last) return this.#send({ fetch: { shelf: MODEL, names: weights } });
    const { names, counter } = this.#state!;
    this.#state = undefined;
    const answer = await this.#send({ fetch: { shelf: MODEL, names: [...weights, ...names] }, clear: 'all' });
    return { ...answer, tensors: new Map([...answer.tensors, ...counter]) };
  }

  /** The batch's gradients after `clip_grad_value`, times the input `scale` if one is named. */
  #gradients(graph: Graph, scale?: string): Values {
    const { bound } = this.setup;
    const share = graph.constant(1).div(graph.input(DIVISOR, []));
    const factor = scale === undefined ? 1 : graph.input(scale, []);
    return mapValues(graph.inputs(this.#range!.trainable, sumName('')), (sum) =>
      bound === undefined ? sum.mul(share.mul(factor)) : sum.mul(share).clamp(-bound, bound).mul(factor),
    );
  }

  #compilePasses(rows: number, bytes: boolean): CompiledPasses {
    const key = this.#keyOf(`${rows} rows`);
    const known = this.#passes.get(key);
    if (known) return known;
    const { forward, backward, statistics } = this.#range!.passes(rows, { bytes, onCpu: this.setup.runtime.onCpu });
    const passes = {
      forward: this.#compile(`forward ${rows}`, () => forward),
      backward: backward && this.#compile(`backward ${rows}`, () => backward),
      statistics,
    };
    this.#passes.set(key, passes);
    return passes;
  }

  #compile(what: string, build: () => Values): number {
    const key = this.#keyOf(what);
    if (!this.#programs.has(key)) {
      const load = this.#thread.loading(build());
      this.#programs.set(key, load.program);
      this.#prepare({ load });
    }
    return this.#programs.get(key)!;
  }

  #keyOf(what: string): string {
    return JSON.stringify([what, this.#model.frozenLayers]);
  }

  #boundary(position: number, rows: number): Omit<TensorSpec, 'name'> {
    const key = this.#keyOf(`${position} ${rows}`);
    if (!this.#boundaries.has(key)) this.#boundaries.set(key, boundaryAt(this.#model, position, rows));
    return this.#boundaries.get(key)!;
  }

  /** An errand whose failure is that of the next one to be sent. */
  #prepare(errand: Errand): void {
    const sent = this.#thread.send(errand);
    sent.catch(() => undefined);
    this.#preparing.push(sent);
  }

  async #send(errand: Errand): Promise<StageResult> {
    return (await Promise.all([...this.#preparing.splice(0), this.#thread.send(errand)])).at(-1)!;
  }
}

function unexpected(why: string): EntenteError {
  return new EntenteError('protocol', `The stage cannot follow a command: ${why}.`);
}
