import { z } from 'zod';
import { BUILT_IN, EntenteError, parseSettings, quote, within, type Job, type Plugin, type Registry } from '#core';
import { count, nonNegative } from '#engine';

/** What a round's learning rate is worked out from. */
export interface ScheduleContext<Settings> {
  readonly settings: Settings;
  /** The optimizer's own. */
  readonly lr: number;
  /** From 1. */
  readonly round: number;
  /** How many the job has. */
  readonly rounds: number;
}

/** What `defineSchedule` makes. */
export interface SchedulePlugin<Settings = unknown> extends Plugin<'schedule', Settings> {
  /** The learning rate for a round. */
  rate(schedule: ScheduleContext<Settings>): number;
}

/** Adds a learning-rate schedule that a job can name under `lr_schedule`. */
export function defineSchedule<Settings>(plugin: Omit<SchedulePlugin<Settings>, 'kind'>): SchedulePlugin<Settings> {
  return { kind: 'schedule', ...plugin };
}

/** PyTorch's StepLR and CosineAnnealingLR, stepped once after each round. */
export const SCHEDULES = [
  defineSchedule({
    name: 'step',
    version: BUILT_IN,
    settings: z
      .strictObject({
        step_size: count.describe('Rounds between two cuts.'),
        gamma: nonNegative.default(0.1).describe('What the rate is multiplied by.'),
      })
      .describe("PyTorch's StepLR, by rounds."),
    rate: ({ settings, lr, round }) => lr * settings.gamma ** Math.floor((round - 1) / settings.step_size),
  }),
  defineSchedule({
    name: 'cosine',
    version: BUILT_IN,
    settings: z
      .strictObject({
        T_max: count
          .optional()
          .describe(
            "Rounds until the rate is lowest. By default the job's rounds, so give it if you may raise those later.",
          ),
        eta_min: nonNegative.default(0).describe('The lowest rate.'),
      })
      .describe("PyTorch's CosineAnnealingLR, by rounds."),
    rate: ({ settings: { T_max, eta_min }, lr, round, rounds }) =>
      eta_min + ((lr - eta_min) * (1 + Math.cos((Math.PI * (round - 1)) / (T_max ?? rounds)))) / 2,
  }),
];

/** The job's learning rate, as a function of the optimizer's own and the round. */
export function parseSchedule(
  { lr_schedule: define, rounds }: Job,
  registry: Registry,
): (lr: number, round: number) => number {
  if (!define) return (lr) => lr;
  const { name, ...given } = define;
  const plugin = within('lr_schedule.name', () => registry.get<SchedulePlugin>('schedule', name));
  const settings = parseSettings(plugin.settings, given, 'lr_schedule');
  return (lr, round) => {
    const rate = plugin.rate({ settings, lr, round, rounds });
    if (Number.isFinite(rate) && rate >= 0) return rate;
    throw new EntenteError(
      'job',
      `lr_schedule: ${quote(name)} gives the rate ${rate} in round ${round}. Keep it finite and at least 0.`,
    );
  };
}
