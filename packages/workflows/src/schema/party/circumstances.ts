import type { ConsentRequest, DataFacts, DisclosureRule } from '#client';
import { EntenteError, type Job } from '#core';
import type { Policy } from '../../policy.js';

export interface NetDataFacts extends DataFacts {
  readonly labels: 'classes' | 'values';
  readonly hasValidationFile: boolean;
}

/** What decides whether a built-in's disclosure applies. `job` is the one that all parties share. */
export interface NetCircumstances extends NetDataFacts {
  readonly job: Job;
  readonly policy: Policy;
}

/** A disclosure of a job that has a net. */
export interface NetDisclosure extends DisclosureRule {
  applies?(circumstances: NetCircumstances): boolean;
  allowedBy?(policy: Policy, request: ConsentRequest): boolean;
  refusal?(circumstances: NetCircumstances): EntenteError | undefined;
}
