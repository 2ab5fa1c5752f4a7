import { dirname, relative, resolve, sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import { packagePath } from '#core';

/** The line that points an editor to the job's JSON Schema, for a YAML file at `out`. */
export function schemaComment(out: string | undefined): string {
  const schema = packagePath('job.schema.json');
  // Inside a project that has installed Entente, a relative path also holds in its other checkouts.
  const isInProject = out !== undefined && schema.startsWith(process.cwd() + sep);
  const path = isInProject ? relative(dirname(resolve(out)), schema).replaceAll(sep, '/') : undefined;
  const target = path !== undefined && /^[\w@+./-]+$/.test(path) ? path : pathToFileURL(schema).href;
  return `# yaml-language-server: $schema=${target}\n`;
}
