import { z } from 'zod';
import { commonPolicySchema } from '#client';
import { parseSettings, readSettingsFile, Registry } from '#core';
import { SEARCH_POLICY_KEYS } from './search/party/policy.js';
import { NET_POLICY_KEYS } from './training/party/policy.js';

export const policySchema = commonPolicySchema.extend({ ...NET_POLICY_KEYS, ...SEARCH_POLICY_KEYS });

/** What a party refuses, and what it allows without approval. A key that is left out leaves that to its consent. */
export type Policy = z.output<typeof policySchema>;

/** Its `kinds` must be workflows of `registry`, so that a misspelt one shows at once. */
export function parsePolicy(input: unknown, registry: Registry): Policy {
  const kinds = z.array(z.enum(registry.all('workflow').map(({ name }) => name))).optional();
  return parseSettings(policySchema.extend({ kinds }), input, '', 'policy');
}

/** Reads a policy from JSON or YAML. */
export async function readPolicy(path: string, registry: Registry): Promise<Policy> {
  const { value, within } = await readSettingsFile(path);
  return within(() => parsePolicy(value, registry));
}
