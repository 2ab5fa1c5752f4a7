import { defineModelWorkflow } from '../define.js';
import { searchParty } from './party/party.js';
import { planSearch } from './server/plan.js';
import { openSearch, searchServer } from './server/server.js';

export const searchWorkflow = defineModelWorkflow({
  name: 'search',
  plan: planSearch,
  open: openSearch,
  server: searchServer,
  ...searchParty,
});
