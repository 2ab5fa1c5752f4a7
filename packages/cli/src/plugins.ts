import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { EntenteError, isPlugin, messageOf, systemCode, type Plugin } from '#core';

/** Loads each module named by `--plugin`. Whatever it exports that is a plugin, or a list of them, counts. */
export async function loadPlugins(modules: readonly string[]): Promise<Plugin[]> {
  const plugins: Plugin[] = [];
  for (const name of modules) {
    const found = Object.values(await importModule(name))
      .flat()
      .filter(isPlugin);
    if (found.length === 0) {
      const message = `--plugin ${name} exports no plugin. Export what defineTrainer or another define function returns, with a name, a version and settings.`;
      throw new EntenteError('plugin', message);
    }
    plugins.push(...found);
  }
  return plugins;
}

async function importModule(name: string): Promise<Record<string, unknown>> {
  const url = await locate(name);
  try {
    return (await import(url)) as Record<string, unknown>;
  } catch (cause) {
    const uncompiled = systemCode(cause) === 'ERR_UNKNOWN_FILE_EXTENSION';
    const advice = uncompiled
      ? 'Compile it with tsc, and name the .js file.'
      : `Running \`node ${name}\` may show more.`;
    throw new EntenteError('plugin', `--plugin ${name} cannot be loaded: ${messageOf(cause)}. ${advice}`, { cause });
  }
}

/** A package is looked for from the working folder, where the user installed it, and then beside Entente. */
async function locate(name: string): Promise<string> {
  if (/\.[cm]?[jt]s$/.test(name) && existsSync(name)) return pathToFileURL(resolve(name)).href;
  const { moduleResolve } = await import('import-meta-resolve');
  for (const from of [pathToFileURL(join(process.cwd(), '/')), new URL(import.meta.url)]) {
    try {
      const url = moduleResolve(name, from, new Set(['node', 'import']));
      if (url.protocol === 'file:') return url.href;
    } catch {
      // The error below covers both places.
    }
  }
  throw new EntenteError(
    'plugin',
    `--plugin ${name} is neither a JavaScript file nor an installed package. Check the path, or install it.`,
  );
}
