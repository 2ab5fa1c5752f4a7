import { z } from 'zod';
import type { PartyWorkflow } from '#client';
import { BUILT_IN, isNetJob, Registry, type CommonJob, type Plugin } from '#core';
import { createRegistry } from '#trainers';
import { evaluationParty } from './evaluation/party.js';
import { searchParty } from './search/party/party.js';
import { trainingParty } from './training/party/party.js';

export function createWorkflowRegistry(plugins: readonly Plugin[] = []): Registry {
  const halves = { train: trainingParty, evaluate: evaluationParty, search: searchParty };
  const workflows = Object.entries(halves).map(([name, half]) => ({
    kind: 'workflow',
    name,
    version: BUILT_IN,
    settings: z.unknown(),
    ...half,
  }));
  return createRegistry([...workflows, ...plugins]);
}

export function workflowOf(job: CommonJob, registry: Registry): PartyWorkflow {
  const name = !isNetJob(job) ? job.kind : job.search ? 'search' : job.rounds === 0 ? 'evaluate' : 'train';
  return registry.get<PartyWorkflow>('workflow', name);
}
