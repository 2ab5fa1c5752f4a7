import { CONFLICTS, FEATURES } from '#core';
import { builtIns } from './job-schema.js';
import { code, page, sentence, table } from './markdown.js';

const NEEDS = {
  singleUpdates: 'single-updates',
  robustStrategy: 'single-updates',
  everyParty: 'every-party',
  averaging: 'averaging',
  plainSgd: 'plain-sgd',
};

/** With the built-in algorithms that have it. */
function nameOf(feature) {
  const has = ({ needs, extras }) => (feature === 'extras' ? extras : needs?.includes(NEEDS[feature]));
  const names = [...builtIns('trainer'), ...builtIns('strategy')].filter(has).map(({ name }) => code(name));
  return sentence(FEATURES[feature][0]) + (names.length > 0 ? ` (${names.join(', ')})` : '');
}

export function combinationsPage() {
  const rows = Object.entries(CONFLICTS).flatMap(([feature, others]) =>
    Object.entries(others).map(([other, reason], i) => [
      i === 0 ? nameOf(feature) : '',
      nameOf(other),
      sentence(reason),
    ]),
  );
  return page(
    'What combines',
    'the rules in `CONFLICTS`',
    'Any two features work together unless this table lists them. Such a job is refused before training, with a way out.',
    table(['This', 'Rules out', 'Because'], rows),
  );
}
