// ESLint rules for the layout. The `no-cycle` of eslint-plugin-import passes over imports of types, so it is not used.
import { relative, sep } from 'node:path';
import { ImportGraph } from './import-graph.js';

/** `root` holds the `packages` folder. */
export function importRules(root) {
  const graph = new ImportGraph(root);
  const shown = (file) => relative(root, file).replaceAll(sep, '/');
  const packageOf = (file) => /^packages\/([^/]+)\//.exec(shown(file))?.[1];

  /** A rule that reports each import for which `check` gives a message. */
  const rule = (schema, check) => ({
    meta: { type: 'problem', schema },
    create: (context) => ({
      Program() {
        const { filename, sourceCode, options } = context;
        graph.refresh();
        for (const imported of graph.importsOf(filename, sourceCode.text)) {
          const message = check(filename, imported, ...options);
          const [start, end] = imported.range.map((index) => sourceCode.getLocFromIndex(index));
          if (message) context.report({ loc: { start, end }, message });
        }
      },
    }),
  });

  function cycle(file, { target }) {
    const chain = target && graph.path(target, file);
    return (
      chain && `Import circle: ${[file, ...chain].map(shown).join(' > ')}. Move what they share to a file of its own.`
    );
  }

  /** `allowed` lists the packages in order, each with those that it may import. */
  function boundary(file, { specifier, target }, allowed) {
    const [own, other] = [packageOf(file), target && packageOf(target)];
    if (!allowed[own]) return `Give the package ${own} its place in the list in eslint.config.js.`;
    // A test may use any file of an earlier package, so that no entry point exports a name for tests alone.
    if (target && /\.test\.ts$|\/testing\//.test(shown(file))) {
      const order = Object.keys(allowed);
      return order.indexOf(other) > order.indexOf(own)
        ? `${other} comes after ${own}. Move the test there.`
        : undefined;
    }
    if (specifier.startsWith('#')) {
      if (allowed[own].includes(specifier.slice(1))) return undefined;
      return `${own} may import only its own files${allowed[own].map((name) => `, #${name}`).join('')}.`;
    }
    const leaves = target ? other !== own : /^entente(\/(?!.*\.json$)|$)/.test(specifier);
    return leaves ? 'Packages meet only at entry points such as #core.' : undefined;
  }

  return { rules: { 'no-cycle': rule([], cycle), 'package-boundary': rule([{ type: 'object' }], boundary) } };
}
