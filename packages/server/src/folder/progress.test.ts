import { expect, test } from 'vitest';
import { advance, roundsToKeep } from './progress.js';

function after(rounds) {
  return rounds.reduce((before, { loss, validation, counted = { a: true } }, i) => {
    const record = { round: i + 1, train_loss: loss, parties: [], validation: validation && { loss: validation } };
    const savedState = new Map(Object.entries(counted));
    return advance(before, { record, validatedByServer: false, savedState, strategy: '' });
  }, undefined);
}

test('the best round is the first with the lowest loss, and the last round counts', () => {
  expect(after([{ loss: 2 }, { loss: 1 }, { loss: 1 }]).best.round).toBe(2);
  expect(after([{ loss: 2 }, { loss: 1 }, { loss: 0.5 }]).best.round).toBe(3);
});

test('a training loss is never compared with a validation loss', () => {
  expect(after([{ loss: 1 }, { loss: 2, validation: 9 }, { loss: 0.1 }]).best.round).toBe(2);
});

test('a party keeps the states of its last counted round, of the best model, and of the checkpoint before', () => {
  const both = { a: true, b: true };
  const rounds = [{ loss: 1, counted: both }, { loss: 2, counted: both }, { loss: 2 }, { loss: 2 }, { loss: 2 }];
  const states = new Map(after(rounds).states);
  expect(roundsToKeep(states.get('a')).sort()).toEqual([1, 4, 5]);
  expect(states.get('b')).toMatchObject({ last: 2, best: 1 });
});
