import { setImmediate as nextTurn } from 'node:timers/promises';
import { floatsOf, floatTensor, type Tensor } from '#core';
import type { ModelLayout } from '#trainers';
import type { Strategy } from './strategy.js';

/** How the server moves a parameter, given d: the parties' mean minus the global model. */
export interface ServerRule<Slot extends string> {
  /** What it remembers about each value, and what that starts at. */
  readonly slots: Readonly<Record<Slot, number>>;
  /** For a run of values: updates `slots` and turns `d` into the step, both in place. */
  step(d: Float64Array, slots: Readonly<Record<Slot, Float32Array>>): void;
}

const WINDOW_VALUES = 1 << 16;

/** A strategy that passes the parameters through `rule`. Running statistics and counters stay the plain mean. */
export function serverOptimizer<Slot extends string>(model: ModelLayout, rule: ServerRule<Slot>): Strategy {
  const slotNames = Object.keys(rule.slots) as Slot[];
  return {
    async aggregate({ weights, state, updates, frozen }) {
      const moved = new Map<string, Tensor>();
      const remembered = new Map([...state.tensors].filter(([key]) => frozen?.has(key.slice(key.indexOf('/') + 1))));
      for (const { name, shape } of model.shared.filter(
        ({ name, role }) => role === 'parameter' && !frozen?.has(name),
      )) {
        const mean = (await updates.mean(name)).data as Float32Array;
        const slots = slotNames.map((slot) => {
          const key = `${slot}/${name}`;
          const values = state.tensors.has(key)
            ? floatsOf(state.tensors, key).slice()
            : new Float32Array(mean.length).fill(rule.slots[slot]);
          remembered.set(key, floatTensor(values, shape));
          return [slot, values] as const;
        });
        moved.set(name, floatTensor(await move(floatsOf(weights, name), mean, slots, rule), shape));
      }
      return { weights: moved, state: { tensors: remembered, values: {} } };
    },
  };
}

async function move<Slot extends string>(
  global: Float32Array,
  mean: Float32Array,
  slots: readonly (readonly [Slot, Float32Array])[],
  rule: ServerRule<Slot>,
): Promise<Float32Array> {
  const next = new Float32Array(global.length);
  const window = new Float64Array(Math.min(global.length, WINDOW_VALUES));
  for (let from = 0; from < global.length; from += WINDOW_VALUES) {
    if (from > 0) await nextTurn();
    const d = window.subarray(0, global.length - from);
    for (let i = 0; i < d.length; i++) d[i] = mean[from + i]! - global[from + i]!;
    const parts = slots.map(([slot, values]) => [slot, values.subarray(from, from + d.length)]);
    rule.step(d, Object.fromEntries(parts) as Record<Slot, Float32Array>);
    for (let i = 0; i < d.length; i++) next[from + i] = global[from + i]! + d[i]!;
  }
  return next;
}
