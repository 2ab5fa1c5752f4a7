import { byteLengthOf, EntenteError, floatTensor, sizeOf, zeros, type Tensor, type Tensors } from '#core';
import type { Model } from '../model/model.js';
import type { Optimizer } from '../optimizers/optimizer.js';
import { STAGE_TENSORS, type StageCommand, type StageConnection } from './connection.js';
import { boundaryAt, LayerRange } from './layer-range.js';
import { clock } from '#engine';

/** The first pass compiles, and the fastest of the others counts. */
const PASSES = 4;

/**
 * Where `cuts: auto` may cut: before a layer with weights, so that an activation or a pool stays with the layer that it
 * follows. The first of them stays at the party, or the rows themselves would leave it.
 */
export function possibleCuts(model: Model): number[] {
  const weighted = model.net.flatMap((_, at) => (new LayerRange(model, at, at + 1).tensors.length > 0 ? at : []));
  return weighted.slice(1).filter((position) => {
    try {
      return Boolean(boundaryAt(model, position, 2));
    } catch (error) {
      if (error instanceof EntenteError) return false;
      throw error;
    }
  });
}

/** What a micro-batch costs one machine, in milliseconds. A block is the layers between two possible cuts. */
export interface Costs {
  /** For each block, forward and backward. Infinite if it is not to run there. */
  readonly blocks: readonly number[];
  /** To send it one byte and get one back. */
  readonly perByte: number;
}

/**
 * For each machine after the first, the block that it starts with, such that the slowest stage is as fast as can be.
 * Each gets one block at least. `bytes` are those that enter each block, and lastly those that leave the net.
 */
export function balance(machines: readonly Costs[], bytes: readonly number[]): number[] {
  const blocks = bytes.length - 1;
  const costOf = (machine: number, from: number, to: number): number => {
    const work = machines[machine]!.blocks.slice(from, to).reduce((sum, cost) => sum + cost, 0);
    // Each end of a link is taken to bear half of its cost.
    const { perByte } = machines[Math.max(machine, 1)]!;
    return work + (((machine === 0 ? 0 : bytes[from]!) + bytes[to]!) * perByte) / 2;
  };
  // For each number of blocks, the best way to deal them to the machines so far.
  let best = bytes.map((_, to) => ({ slowest: to === 0 ? Infinity : costOf(0, 0, to), starts: [] as number[] }));
  for (let machine = 1; machine < machines.length; machine++) {
    const earlier = best;
    best = bytes.map((_, to) =>
      earlier.slice(0, to).reduce(
        (winner, { slowest, starts }, from) => {
          const own = Math.max(slowest, costOf(machine, from, to));
          return own < winner.slowest ? { slowest: own, starts: [...starts, from] } : winner;
        },
        { slowest: Infinity, starts: [] },
      ),
    );
  }
  return best[blocks]!.starts;
}

interface Benchmark {
  readonly model: Model;
  readonly optimizer: Optimizer;
  readonly weights: Tensors;
  /** A micro-batch of the party's rows. Workers are timed on made-up numbers. */
  readonly x: Tensor;
}

/** Times each block on each machine, one machine after the other, and gives the cuts that balance them. */
export async function measureCuts(
  [own, ...workers]: readonly StageConnection[],
  benchmark: Benchmark,
): Promise<number[]> {
  const { model, x } = benchmark;
  const edges = [0, ...possibleCuts(model), model.net.length];
  const bytes = edges.map((edge) => (edge === 0 ? 0 : byteLengthOf(boundaryAt(model, edge, x.shape[0]!))));
  const timeBlocks = async (
    connection: StageConnection,
    { first, budget }: Record<'first' | 'budget', number>,
  ): Promise<Costs> => {
    const blocks = edges.slice(1).map(() => Infinity);
    const total = { work: 0, travel: 0, bytes: 0 };
    for (let block = first; block < blocks.length && total.work <= budget; block++) {
      const { work, travel } = await timeRange(
        connection,
        new LayerRange(model, edges[block]!, edges[block + 1]!),
        benchmark,
      );
      total.work += blocks[block] = work;
      total.travel += travel;
      total.bytes += bytes[block]! + bytes[block + 1]!;
    }
    return { blocks, perByte: total.travel / total.bytes };
  };
  const others: Costs[] = [];
  for (const connection of workers) others.push(await timeBlocks(connection, { first: 1, budget: Infinity }));
  // A small machine need not try the layers that it could only slow the pipeline down with.
  const budget = others[0]!.blocks.slice(1).reduce((sum, cost) => sum + cost, 0);
  return balance([await timeBlocks(own!, { first: 0, budget }), ...others], bytes).map((block) => edges[block]!);
}

async function timeRange(
  connection: StageConnection,
  range: LayerRange,
  benchmark: Benchmark,
): Promise<Record<'work' | 'travel', number>> {
  const { model, from, to, tensors, trainable, takesGradient } = range;
  const rows = benchmark.x.shape[0]!;
  const synthetic = (position: number): Tensor => {
    const { shape } = boundaryAt(model, position, rows);
    return floatTensor(new Float32Array(sizeOf(shape)).fill(0.5), shape);
  };
  const inputs = new Map([
    [STAGE_TENSORS.input, from === 0 ? benchmark.x : synthetic(from)],
    [STAGE_TENSORS.seeds, zeros('int32', [rows])],
  ]);
  const commands: [StageCommand, Tensors][] = [[{ $case: 'forward', value: { rows } }, inputs]];
  if (takesGradient)
    commands.push([{ $case: 'backward', value: {} }, new Map([[STAGE_TENSORS.outputGradient, synthetic(to)]])]);

  const own = tensors.map(({ name }) => [name, benchmark.weights.get(name)!] as const);
  await connection.ask({ $case: 'freeze', value: { layers: [...model.frozenLayers] } });
  await connection.ask(
    { $case: 'begin', value: { from, to } },
    new Map([...own, ...benchmark.optimizer.startState(trainable)]),
  );
  const least = { work: Infinity, travel: Infinity };
  for (let pass = 0; pass < PASSES; pass++) {
    const start = clock();
    let work = 0;
    for (const command of commands) work += await connection.ask(...command).then(({ began, ended }) => ended - began);
    least.work = Math.min(least.work, work);
    least.travel = Math.min(least.travel, Math.max(0, clock() - start - work));
  }
  return least;
}
