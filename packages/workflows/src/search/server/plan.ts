import {
  canonicalJson,
  EntenteError,
  expandSearch,
  hops,
  isRecord,
  quote,
  within,
  type Bracket,
  type Configuration,
  type Job,
  type Plugin,
  type PluginVersion,
  type SearchSettings,
} from '#core';
import { checkCombination, parseTrainer } from '#trainers';
import { planJob, type Plan } from '../../training/server/plan.js';

export interface PlannedConfiguration extends Configuration {
  readonly plan: Plan;
  /** Whether its optimizer is new each round. */
  readonly resetsOptimizer: boolean;
}

/** A search whose every configuration has passed the checks that need no data. Its plugins are those of all. */
export interface SearchPlan extends Plan {
  readonly search: SearchSettings;
  readonly candidates: readonly PlannedConfiguration[];
  readonly brackets: readonly Bracket[];
  readonly lossVaries: boolean;
}

export function planSearch(job: Job, plugins: readonly Plugin[]): SearchPlan {
  const search = job.search!;
  const { configurations, brackets } = expandSearch(job, search);
  const whole = planJob(job, plugins);
  checkCombination(job, whole.registry, { configurations });
  const candidates = configurations.map((configuration) =>
    within(`search: configuration ${configuration.number}`, () => {
      const plan = planJob(configuration.job, plugins);
      checkAlike(plan, whole);
      if (hops(job)) requireTrainer(plan);
      const { settings } = hops(job) ? parseTrainer(plan.job.trainer, plan.registry) : {};
      return { ...configuration, plan, resetsOptimizer: isRecord(settings) && settings.optimizer_state === 'reset' };
    }),
  );
  const plans = [whole, ...candidates.map(({ plan }) => plan)];
  return {
    ...whole,
    partyPlugins: union(plans.map(({ partyPlugins }) => partyPlugins)),
    serverPlugins: union(plans.map(({ serverPlugins }) => serverPlugins)),
    search,
    candidates,
    brackets,
    lossVaries: new Set(configurations.map(({ job: own }) => canonicalJson(own.loss))).size > 1,
  };
}

/** The parties read their data once, and agree to one way of counting. */
function checkAlike(plan: Plan, whole: Plan): void {
  if (plan.labels !== whole.labels) {
    const message = `its loss takes the labels as ${plan.labels!}, and the job's as ${whole.labels!}. Search them apart.`;
    throw new EntenteError('job', message);
  }
  if (plan.weighted !== whole.weighted) {
    const counts = ({ weighted }: Plan): string => (weighted ? 'by their rows' : 'equally');
    const message = `its strategy counts the parties ${counts(plan)}, and the job's ${counts(whole)}. Give every strategy that takes it weighted: false, or search them apart.`;
    throw new EntenteError('job', message);
  }
}

function requireTrainer({ job: { trainer }, registry }: Plan): void {
  if (registry.find('trainer', trainer.name)) return;
  const message = `hopping needs the trainer ${quote(trainer.name)} at the server too. Load it with --plugin.`;
  throw new EntenteError('plugin', message);
}

function union(lists: readonly (readonly PluginVersion[])[]): PluginVersion[] {
  return [...new Map(lists.flat().map((plugin) => [canonicalJson(plugin), plugin])).values()];
}
