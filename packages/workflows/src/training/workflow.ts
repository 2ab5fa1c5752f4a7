import { defineModelWorkflow } from '../define.js';
import { trainingParty } from './party/party.js';
import { openModelRun } from './server/open.js';
import { openOrigin } from './server/origin.js';
import { planJob } from './server/plan.js';
import { trainingServer } from './server/server.js';

export const trainingWorkflow = defineModelWorkflow({
  name: 'train',
  plan: planJob,
  open: (setup, plan) => openModelRun(setup, plan, openOrigin),
  server: trainingServer,
  ...trainingParty,
});
