import { defineModelWorkflow } from '../define.js';
import { openModelRun } from '../training/server/open.js';
import { openOrigin } from '../training/server/origin.js';
import { evaluationParty } from './party.js';
import { evaluationServer, planEvaluation } from './server.js';

export const evaluationWorkflow = defineModelWorkflow({
  name: 'evaluate',
  plan: planEvaluation,
  open: (setup, plan) => openModelRun(setup, plan, openOrigin),
  server: evaluationServer,
  ...evaluationParty,
});
