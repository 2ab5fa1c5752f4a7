import { join } from 'node:path';
import type { Measures } from '#core';
import type { RunResult, WorkflowResult } from '#workflows';
import { sections } from './layout.js';
import { searchSummary } from './search-summary.js';
import { nextSteps, runSummary, type NextSteps } from './summary.js';

/** What a command prints once its run has completed. `alone` is what each party reached by itself. */
export function resultSummary(
  result: RunResult | WorkflowResult,
  steps: NextSteps,
  alone?: ReadonlyMap<string, Measures>,
): string {
  if ('results' in result) return `The run is complete. Its results are in ${join(steps.model, 'results.json')}.`;
  const summary = result.leaderboard ? searchSummary(result.leaderboard, steps.model) : runSummary(result, alone);
  return sections(summary, nextSteps(steps));
}
