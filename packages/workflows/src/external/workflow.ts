import { EXTERNAL } from '#core';
import { defineModelWorkflow } from '../define.js';
import { openModelRun } from '../training/server/open.js';
import { openOrigin } from '../training/server/origin.js';
import { externalParty } from './party/party.js';
import { externalServer, planExternal } from './server.js';

export const externalWorkflow = defineModelWorkflow({
  name: EXTERNAL,
  plan: planExternal,
  open: (setup, plan) => openModelRun(setup, plan, openOrigin),
  server: externalServer,
  ...externalParty,
});
