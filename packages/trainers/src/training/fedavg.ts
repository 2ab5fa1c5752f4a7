import { BUILT_IN } from '#core';
import { TrainingLoop } from './loop.js';
import { defineTrainer } from './plugin.js';
import { loopSettings } from './settings.js';

/** The party's half of FedAvg (McMahan et al. 2017): the built-in loop, unchanged. */
export const fedavg = defineTrainer({
  name: 'fedavg',
  version: BUILT_IN,
  settings: loopSettings,
  create: (setup) => new TrainingLoop(setup),
});
