import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { EntenteError, isPlugin, isRecord, messageOf, systemCode, type Plugin } from '#core';

/** Loads each module named by `--plugin`. Whatever it exports that is a plugin, or a list of them, counts. */
export async function loadPlugins(modules: readonly string[]): Promise<Plugin[]> {
  const plugins: Plugin[] = [];
  for (const name of modules) {
    const exported = await importModule(name);
    // CommonJS, which tsc writes unless the package has "type": "module", holds its exports under `default`.
    const inner = isRecord(exported.default) && !isPlugin(exported.default) ? exported.default : {};
    const found = [...Object.values(exported), ...Object.values(inner)].flat().filter(isPlugin);
    if (found.length === 0) {
      const message = `--plugin ${name} exports no plugin. Export what defineTrainer or another define function returns, with a name, a version and settings.`;
      throw new EntenteError('plugin', message);
    }
    plugins.push(...found);
  }
  return plugins;
}

/** By Node's error code or, where that is absent or too broad, its message. */
const ADVICE: readonly (readonly [RegExp, string])[] = [
  [
    /^ERR_UNKNOWN_FILE_EXTENSION/,
    'Use Node 22.18 or later, or compile it with `tsc --module nodenext` and name the .js file.',
  ],
  [
    /^ERR_PACKAGE_PATH_NOT_EXPORTED/,
    'Entente\'s parts are "entente/trainers", "entente/server", "entente/client", "entente/workflows" and "entente/core".',
  ],
  [/Cannot find (package|module) 'entente[/']/, 'Move it into the folder where Entente is installed, or below that.'],
  [
    /Cannot use import statement outside a module|Unexpected token 'export'/,
    'End its name in .mjs, or set "type": "module" in its package.json.',
  ],
];

async function importModule(name: string): Promise<Record<string, unknown>> {
  const url = await locate(name);
  try {
    return (await import(url)) as Record<string, unknown>;
  } catch (cause) {
    const fault = `${systemCode(cause) ?? ''} ${messageOf(cause)}`;
    const advice = ADVICE.find(([pattern]) => pattern.test(fault))?.[1] ?? `Running \`node ${name}\` may show more.`;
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
