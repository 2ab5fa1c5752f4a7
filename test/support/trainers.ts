import { defineTrainer, loopSettings, TrainingLoop } from 'entente/trainers';

/** The built-in loop under the name `probe`. `around(train, round, party)` stands between it and each round. */
export function probe(around = (train) => train(), definition = {}) {
  return defineTrainer({
    name: 'probe',
    version: '1',
    settings: loopSettings,
    create(setup) {
      const loop = new TrainingLoop(setup);
      return { train: (round) => around(() => loop.train(round), round, setup.party) };
    },
    ...definition,
  });
}

export const PROBE = { trainer: { name: 'probe', batch_size: 16 } };

/** Never finishes: it ends only when the round is cancelled. */
export function hang({ signal }) {
  return new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
}

/** A promise and the function that fulfils it. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}
