import { Document, isCollection, visit } from 'yaml';
import { BY_UMASK, EntenteError, isNetJob, listOf, quote, readJobFile, type JsonObject } from '#core';
import { checkPartyJob, createRegistry } from '#trainers';
import type { Context } from '../context.js';
import type { OutputFlags } from '../declare/output-flags.js';
import { prepareOutput, writeOutput } from '../output.js';

/** `entente convert`. */
export async function run(
  [path = '']: readonly string[],
  options: OutputFlags,
  { plugins, log }: Context,
): Promise<void> {
  const { job, conversion, within } = await readJobFile(path, log);
  if (!conversion || !isNetJob(job))
    throw new EntenteError('job', `${path} is already a job, not a FATE conf. Use it as it is.`);
  const registry = createRegistry(plugins);
  const absent = conversion.plugins.filter(({ kind, name }) => !registry.find(kind, name));
  if (absent.length === 0) {
    within(() => checkPartyJob(job, registry));
  } else {
    const names = listOf(absent.map(({ kind, name }) => `the ${kind} ${quote(name)}`));
    log.warn(`The job needs a plugin for ${names}. Load it with --plugin to have the layers and the loss checked.`);
  }
  await prepareOutput(options, [path]);
  const asJson = options.out?.toLowerCase().endsWith('.json');
  await writeOutput(options, asJson ? `${JSON.stringify(conversion.job, null, 2)}\n` : asYaml(conversion.job), {
    mode: BY_UMASK.file,
  });
}

/** With each layer and each list on one line. */
function asYaml(job: JsonObject): string {
  const document = new Document(job, { compat: 'yaml-1.1' });
  visit(document, {
    Seq(_, list) {
      list.flow = true;
    },
    Pair(_, { value }, ancestors) {
      if (isCollection(value) && ancestors.includes(document.get('nn_define') as typeof value)) value.flow = true;
    },
  });
  return document.toString({ lineWidth: 120 });
}
