// An esbuild plugin. esbuild loads all of a package for whoever imports its entry point, so `import { a } from '#data'`
// is rewritten to import the file that defines `a`. Each command then loads only the code that it can reach.
import { readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';

/** Nearly all of `#core` is needed everywhere, and it loads faster in one piece than in thirty. */
const FROM_PACKAGE = /^(import|export) \{([^}]*)\} from '(#(?!core')\w+)';/gm;
const RE_EXPORT = /^export \{([^}]*)\} from '(\.[^']+)\.js';/gm;

/** The items of `{ a, b as c, type D }` that are values, each with the name that it is taken by. */
function valuesIn(list) {
  const items = list.split(',').map((item) => item.trim());
  return items.filter((item) => item && !item.startsWith('type ')).map((item) => ({ item, name: item.split(' ')[0] }));
}

/** The file that defines each name of an entry point. */
function readEntryPoint(path) {
  const statements = [...readFileSync(path, 'utf8').matchAll(RE_EXPORT)];
  return new Map(
    statements.flatMap(([, list, file]) => valuesIn(list).map(({ item }) => [item, join(dirname(path), `${file}.ts`)])),
  );
}

/** `entryPoints` maps each name such as `#core` to its source file. What is not recognised goes through that file. */
export function directImports(entryPoints) {
  const tables = new Map([...entryPoints].map(([name, path]) => [name, readEntryPoint(path)]));

  function rewrite(statement, keyword, list, from) {
    const statements = valuesIn(list).map(
      ({ item, name }) => `${keyword} { ${item} } from ${JSON.stringify(tables.get(from)?.get(name) ?? from)};`,
    );
    // Errors keep their line numbers.
    return statements.join(' ') + statement.replace(/[^\n]/g, '');
  }

  return {
    name: 'direct-imports',
    setup(bundler) {
      bundler.onResolve({ filter: /^#/ }, ({ path }) => ({ path: entryPoints.get(path) }));
      bundler.onLoad({ filter: /\.ts$/ }, async ({ path }) => ({
        contents: (await readFile(path, 'utf8')).replace(FROM_PACKAGE, rewrite),
        loader: 'ts',
      }));
    },
  };
}
