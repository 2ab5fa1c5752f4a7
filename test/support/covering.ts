/** A case gives each factor one of its levels. These are its pairs, as `{ trainer: 'fedavg', search: 'none' }`. */
export function pairsIn(chosen) {
  const entries = Object.entries(chosen).sort(([a], [b]) => (a < b ? -1 : 1));
  return entries.flatMap((first, i) => entries.slice(i + 1).map((second) => Object.fromEntries([first, second])));
}

export function allPairs(factors) {
  return pairsIn(factors).flatMap((pair) => {
    const [[a, firsts], [b, seconds]] = Object.entries(pair);
    return firsts.flatMap((first) => seconds.map((second) => ({ [a]: first, [b]: second })));
  });
}

const keysIn = (chosen) => pairsIn(chosen).map((pair) => JSON.stringify(pair));
const TRIES = 20;

/** Few cases that together hold every allowed pair and no other, chosen greedily. A tie goes to a factor's first level. */
export function coveringArray(factors, isAllowed, random) {
  const shuffled = (items) => Array.from(random.permutation(items.length), (i) => items[i]);
  const missing = new Set(allPairs(factors).filter(isAllowed).flatMap(keysIn));
  const gain = (chosen) => keysIn(chosen).filter((key) => missing.has(key)).length;
  const best = (options) =>
    options.map((chosen) => ({ chosen, gain: gain(chosen) })).sort((a, b) => b.gain - a.gain)[0].chosen;
  const extended = (chosen, factor) => {
    if (factor in chosen) return chosen;
    const options = factors[factor].map((level) => ({ ...chosen, [factor]: level }));
    return best(options.filter(isAllowed));
  };
  const cases = [];
  while (missing.size > 0) {
    const starts = shuffled([...missing]).slice(0, TRIES);
    const chosen = best(starts.map((key) => shuffled(Object.keys(factors)).reduce(extended, JSON.parse(key))));
    for (const key of keysIn(chosen)) missing.delete(key);
    cases.push(chosen);
  }
  return cases;
}
