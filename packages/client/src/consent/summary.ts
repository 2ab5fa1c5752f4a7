import { counted, listOf, printable, quote } from '#core';
import type { ConsentRecord } from './folder.js';
import type { ConsentRequest, Disclosure, Role } from './request.js';

export const KIND_TEXTS: Record<ConsentRequest['kind'], string> = {
  train: 'training a model',
  evaluate: 'measuring a model',
  search: 'a search among many models',
};

export const ROLE_TEXTS: Record<Role, string> = {
  class: 'the label, whose classes are named',
  target: 'the label, a number',
  number: 'numbers',
  category: 'categories, which are named',
  feature: 'features',
  date: 'dates, which features are made from',
  weight: 'sample weights',
};

export const DISCLOSURE_TEXTS: Record<Disclosure, string> = {
  column_sums: 'the sums of each number column',
  class_counts: 'how many rows have each of two classes, to find the rarer',
  updates: 'trained weights, with the number of rows and the loss',
  file_tallies: "tallies of this party's validation file",
  share_tallies: 'tallies of a share of the rows, held out for validation',
  training_tallies: 'tallies of the training rows',
  party_settings: 'settings that differ from party to party (party_settings)',
  party_measures: "this party's own loss and measures (party_measures)",
  lone_layers: 'layers that callbacks may freeze at the other parties, so that no mask hides their change here',
  unmasked: 'all of it unmasked, so the server sees what this party gives (secure_aggregation: false)',
  hopping: "this party's trained weights to be passed to the next party (hopping)",
  dump: "single rows' values to be written to this party's disk (dump)",
};

/** A request for a person to decide on. Every column is named, however many there are. */
export function describeRequest(request: ConsentRequest): string {
  const { kind, columns, group, reading, disclosures, fewest_peers: peers, privacy } = request;
  const uses = Object.entries(ROLE_TEXTS).flatMap(([role, text]) => {
    const names = columns.filter((column) => column.role === role).map(({ name }) => quote(name));
    return names.length > 0 ? `As ${text}: ${listOf(names, Infinity)}` : [];
  });
  const { name: dataset, ...keys } = reading;
  const settings = Object.entries(keys).map(([key, value]) => printable(`${key} ${JSON.stringify(value)}`));
  const source = `the data as ${quote(String(dataset))}${settings.length > 0 ? `, with ${listOf(settings, Infinity)}` : ''}`;
  const tallies = disclosures.some((disclosure) => disclosure.endsWith('_tallies'));
  const masking = `Secure aggregation hides what it gives among at least ${counted(peers, 'other party', 'other parties')}${tallies ? ', and its tallies among those that send any' : ''}.`;
  const guarantee = privacy?.epsilon === undefined ? '' : ` at epsilon ${privacy.epsilon}`;
  return [
    `The job is ${KIND_TEXTS[kind]}. It reads ${source}:`,
    ...bullets([...uses, ...(group === undefined ? [] : [`To tell people apart: ${quote(group)}`])]),
    'It asks for:',
    ...bullets([
      'the names of those columns, and of any that seems to be in another unit or spelling here',
      ...disclosures.map((disclosure) => DISCLOSURE_TEXTS[disclosure]),
    ]),
    ...(disclosures.includes('unmasked') ? [] : [masking]),
    ...(privacy ? [`It trains with differential privacy${guarantee}.`] : []),
  ].join('\n');
}

/** The same for a request that waits, with its job and what it asks beyond the party's consent. */
export function describeWaiting({ job, model_name: name, request, excess }: ConsentRecord): string {
  return [
    `The server offers the job ${job}${name === undefined ? '' : ` (${quote(name)})`}.`,
    describeRequest(request),
    ...describeExcess("Beyond this party's consent, it asks for:", excess),
  ].join('\n');
}

export function describeExcess(heading: string, excess: readonly string[]): string[] {
  return excess.length > 0 ? [heading, ...bullets(excess)] : [];
}

function bullets(items: readonly string[]): string[] {
  return items.map((item) => `  - ${item}`);
}
