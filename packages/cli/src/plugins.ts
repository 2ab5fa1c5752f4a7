import module from 'node:module';
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { EntenteError, isPlugin, isRecord, messageOf, packagePath, systemCode, type Plugin } from '#core';

/** Loads each module named by `--plugin`. Whatever it exports that is a plugin, or a list of them, counts. */
export async function loadPlugins(modules: readonly string[]): Promise<Plugin[]> {
  const plugins: Plugin[] = [];
  const urls = await Promise.all(modules.map(locate));
  if (urls.some(hasOtherCopy)) await redirectToThisCopy();
  for (const [i, name] of modules.entries()) {
    const exported = await importModule(name, urls[i]!);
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

/** Whether the module at `url` would import another installation of Entente than the one that is running. */
function hasOtherCopy(url: string): boolean {
  try {
    return module.createRequire(url).resolve('entente/package.json') !== packagePath('package.json');
  } catch {
    return false;
  }
}

/** The other copy may be of another release, whose graphs and loop do not fit ours. A hook slows every later import. */
async function redirectToThisCopy(): Promise<void> {
  const hook = pathToFileURL(packagePath('dist/cli/src/resolve-hook.js')).href;
  // Node 22.15 has hooks that need no thread, and later releases deprecate the others.
  const { registerHooks } = module as { registerHooks?: (hooks: unknown) => void };
  if (registerHooks) registerHooks(await import(hook));
  else module.register(hook);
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

async function importModule(name: string, url: string): Promise<Record<string, unknown>> {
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
