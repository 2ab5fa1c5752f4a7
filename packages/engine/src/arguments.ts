import { z } from 'zod';
import { parseSettings, type Plugin } from '#core';

/**
 * Checks the arguments of a layer, loss or optimizer. FATE spells out unset ones as null, so a null counts as absent
 * unless the plugin gives it a meaning.
 */
export function parseArguments<S>({ settings }: Plugin<string, S>, given: object, section: string): S {
  const keys: Record<string, z.ZodType | undefined> = settings instanceof z.ZodObject ? settings.shape : {};
  const isSet = ([key, value]: [string, unknown]): boolean =>
    value !== undefined && (value !== null || (Object.hasOwn(keys, key) && keys[key]!.safeParse(null).success));
  return parseSettings(settings, Object.fromEntries(Object.entries(given).filter(isSet)), section);
}

/** A switch of PyTorch's that changes how a result is computed, but not the result. */
export const implementationFlag = z.boolean().optional().describe('Accepted, and changes nothing.');

/** An argument of PyTorch's of which only the default is implemented. */
export function onlyDefault<const T extends string | number | boolean>(value: T): z.ZodOptional<z.ZodLiteral<T>> {
  return z.literal(value, `only ${JSON.stringify(value)} is implemented. Remove the key.`).optional();
}

export const count = z
  .int()
  .min(1)
  .max(2 ** 31 - 1);
export const fraction = z.number().min(0).max(1);
export const nonNegative = z.number().min(0);
