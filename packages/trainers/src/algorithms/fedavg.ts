import { BUILT_IN } from '#core';
import { TrainingLoop } from '../training/loop.js';
import { defineTrainer } from '../training/plugin.js';
import { loopSettings } from '../training/settings.js';

/** The party's half of FedAvg (McMahan et al. 2017): the built-in loop, unchanged. */
export const fedavg = defineTrainer({
  name: 'fedavg',
  version: BUILT_IN,
  settings: loopSettings,
  create: (setup) => new TrainingLoop(setup),
});
