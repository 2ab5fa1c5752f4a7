import { canonicalJson, counted, listOf, quote } from '#core';
import { keyOf } from '#data';
import type { Policy } from '../policy.js';
import type { ConsentRequest, Disclosure, Role } from './request.js';
import { DISCLOSURE_TEXTS, KIND_TEXTS, ROLE_TEXTS } from './summary.js';

/** Starting a client never consents to these. */
const PER_PARTY: readonly Disclosure[] = [
  'unmasked',
  'party_settings',
  'party_measures',
  'lone_layers',
  'hopping',
  'dump',
];

const FEATURES: readonly Role[] = ['number', 'category', 'feature'];

/** As much of a request as starting a client consents to. */
export function consentByStarting(request: ConsentRequest): ConsentRequest {
  return {
    ...request,
    disclosures: request.disclosures.filter((disclosure) => !PER_PARTY.includes(disclosure)),
    fewest_peers: Math.max(1, request.fewest_peers),
  };
}

/**
 * What a request asks beyond the nearest of `consents` and the policy's allowances, in words. Consents are never added
 * up: one that is unmasked and one that has more columns do not allow those columns unmasked.
 */
export function excessOf(request: ConsentRequest, consents: readonly ConsentRequest[], policy: Policy): string[] {
  const [nearest] = consents.map((consent) => excessOver(consent, request, policy)).sort((a, b) => a.length - b.length);
  return nearest ?? ["this party's data, and every earlier consent has been withdrawn"];
}

function excessOver(consent: ConsentRequest, request: ConsentRequest, policy: Policy): string[] {
  const { kind, reading, disclosures, fewest_peers: peers, privacy } = request;
  const changed = Object.keys({ ...consent.reading, ...reading }).filter(
    (key) => canonicalJson(reading[key]) !== canonicalJson(consent.reading[key]),
  );
  const hopping = disclosures.includes('hopping') && policy.hopping === true;
  const excess = [
    kind !== consent.kind && !policy.kinds?.includes(kind) && !hopping && `another kind of job: ${KIND_TEXTS[kind]}`,
    ...newColumns(consent, request, policy),
    otherGroup(consent, request, policy),
    changed.length > 0 && `the data to be read in another way (${listOf(changed.map((key) => quote(key)))})`,
    ...disclosures
      .filter((disclosure) => !consent.disclosures.includes(disclosure) && !allows(policy, disclosure, request))
      .map((disclosure) => DISCLOSURE_TEXTS[disclosure]),
    // Without masks, peers hide nothing.
    !disclosures.includes('unmasked') &&
      peers < Math.min(consent.fewest_peers, policy.min_peers ?? Infinity) &&
      `sums with as few as ${counted(peers, 'peer')}, where ${consent.fewest_peers} were agreed`,
    consent.privacy &&
      !policy.privacy &&
      !isSameSpending(consent.privacy, privacy) &&
      (privacy ? 'more of the privacy budget' : 'work without differential privacy'),
  ];
  return excess.filter((item) => typeof item === 'string');
}

function newColumns(consent: ConsentRequest, request: ConsentRequest, policy: Policy): string[] {
  const allowed = new Set(policy.columns?.map(keyOf));
  const agreed = new Map(consent.columns.map(({ name, role }) => [keyOf(name), role]));
  const byRole = new Map<Role, string[]>();
  for (const { name, role } of request.columns) {
    if (allowed.has(keyOf(name)) || isSameRole(agreed.get(keyOf(name)), role)) continue;
    if (!byRole.has(role)) byRole.set(role, []);
    byRole.get(role)!.push(quote(name));
  }
  return [...byRole].map(([role, names]) => `${listOf(names)} as ${ROLE_TEXTS[role]}`);
}

/** A group's column decides which rows are held out, so a job could train on the few that have one value of it. */
function otherGroup({ group: agreed }: ConsentRequest, { group }: ConsentRequest, policy: Policy): string | false {
  if (agreed !== undefined)
    return keyOf(agreed) !== keyOf(group ?? '') && `small cells that are not counted by ${quote(agreed)}`;
  return (
    group !== undefined &&
    !policy.columns?.map(keyOf).includes(keyOf(group)) &&
    `${quote(group)} to tell people apart (group)`
  );
}

function isSameRole(agreed: Role | undefined, asked: Role): boolean {
  if (agreed === undefined || agreed === asked) return agreed === asked;
  return [agreed, asked].includes('feature') && FEATURES.includes(agreed) && FEATURES.includes(asked);
}

function isSameSpending(agreed: NonNullable<ConsentRequest['privacy']>, asked: ConsentRequest['privacy']): boolean {
  return asked?.run === agreed.run && asked.job === agreed.job && (asked.rounds ?? 0) <= (agreed.rounds ?? 0);
}

/** Whether the policy names this allowance. */
function allows(policy: Policy, disclosure: Disclosure, { kind, disclosures }: ConsentRequest): boolean {
  switch (disclosure) {
    case 'column_sums':
    case 'class_counts':
      return policy.columns !== undefined;
    case 'updates':
      return policy.kinds?.includes(kind) === true;
    // The party gave the file for this.
    case 'file_tallies':
      return true;
    case 'share_tallies':
    case 'training_tallies':
      return policy.tallies === true;
    case 'lone_layers':
      return policy.secure_aggregation === false;
    case 'unmasked':
      return policy.secure_aggregation === false || (policy.hopping === true && disclosures.includes('hopping'));
    case 'party_settings':
    case 'party_measures':
    case 'hopping':
    case 'dump':
      return policy[disclosure] === true;
  }
}
