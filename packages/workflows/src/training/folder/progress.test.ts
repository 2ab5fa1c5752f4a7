import { expect, test } from 'vitest';
import { parseJob } from '#core';
import { createRegistry } from '#trainers';
import { extendChain } from './linking.js';
import { advance, roundsToKeep } from './progress.js';

const JOB = { rounds: 9, nn_define: [], loss: { loss_fn: 'CrossEntropyLoss' }, optimizer: { optimizer: 'SGD' } };

function after(rounds, changes = {}) {
  const plan = { job: parseJob({ ...JOB, ...changes }), registry: createRegistry() };
  return rounds.reduce((before, { loss = NaN, validation, server = false, counted = { a: true } }, i) => {
    const record = { round: i + 1, train_loss: loss, parties: [], validation };
    const savedState = new Map(Object.entries(counted));
    return advance(before, { record, validatedByServer: server, savedState, strategy: '' }, plan);
  }, undefined);
}

test('the best round is the first with the lowest loss, and the last round counts', () => {
  expect(after([{ loss: 2 }, { loss: 1 }, { loss: 1 }]).best.round).toBe(2);
  expect(after([{ loss: 2 }, { loss: 1 }, { loss: 0.5 }]).best.round).toBe(3);
});

test('scores from different sources are never compared', () => {
  expect(after([{ loss: 1 }, { loss: 2, validation: { loss: 9 } }, { loss: 0.1 }]).best.round).toBe(2);
  const rounds = [1, 5, 0].map((loss) => ({ validation: { loss }, server: loss === 5 }));
  expect(after(rounds).best).toEqual({ round: 2, source: 'server', score: 5 });
});

test('best_by follows a measure in its own direction, over the rounds that have it', () => {
  const rounds = [{ accuracy: 0.5, loss: 1 }, { accuracy: 0.9, loss: 3 }, undefined, { accuracy: 0.7, loss: 2 }].map(
    (validation, i) => ({ loss: i === 2 ? 0 : 1, validation }),
  );
  const bestBy = (measure) => after(rounds, { best_by: measure }).best;
  expect(bestBy('accuracy')).toEqual({ round: 2, source: 'parties', score: 0.9 });
  expect(bestBy('loss').round).toBe(1);
  expect(bestBy('train_loss')).toEqual({ round: 3, source: 'training', score: 0 });
});

test('until a round has the measure, the newest stands for the best', () => {
  expect(after([{ loss: 1 }, { loss: 2 }], { best_by: 'auc' }).best).toEqual({ round: 2, source: 'none', score: null });
  expect(after([{}, {}]).best.round).toBe(2);
});

test.each([
  ['an absence does not win', 'abc 5, abc 4, ab 1, abc 4.5', 2],
  ['nor does a long one, while the model gets worse', 'abc 4, abc 5, ab 1, ab 2, ab 1.5', 1],
  ['rounds without a party that left for good still compete', 'abc 5, ab 3, ab 2, ab 1, ab 1.5', 4],
  ['a late party with hard rows does not end the study', 'ab 3, ab 2, abc 6, abc 5, abc 5.5', 4],
  ['rounds with all parties compare directly across a gap', 'abc 5, ab 9, abc 4.9, ab 1, abc 5', 3],
  ['the best moves on where no two rounds have the same parties', 'abc 5, ab 4, bc 3, ac 2', 4],
])('%s', (_, rounds, best) => {
  const plan = { job: parseJob(JOB), registry: createRegistry() };
  const progress = rounds.split(', ').reduce((before, text, i) => {
    const [parties, loss] = text.split(' ');
    const validation = { loss: Number(loss), rows: 10 * parties.length };
    const { chain, linked } = extendChain(before?.chain, [...parties], validation);
    const record = { round: i + 1, train_loss: 1, parties: [], validation, linked };
    return advance(before, { record, chain, validatedByServer: false, savedState: new Map(), strategy: '' }, plan);
  }, undefined);
  expect(progress.best.round).toBe(best);
});

test('a party keeps the states of its last counted round, of the best model, and of the checkpoint before', () => {
  const both = { a: true, b: true };
  const rounds = [{ loss: 1, counted: both }, { loss: 2, counted: both }, { loss: 2 }, { loss: 2 }, { loss: 2 }];
  const states = new Map(after(rounds).states);
  expect(roundsToKeep(states.get('a')).sort()).toEqual([1, 4, 5]);
  expect(states.get('b')).toMatchObject({ last: 2, best: 1 });
});
