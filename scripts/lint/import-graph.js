// What a source file imports, in every form: by type or for a value, at the top or with `import()`.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import ts from 'typescript';

/** An editor keeps the linter alive while files change. */
const CACHE_MS = 30_000;

function specifierOf(node) {
  if (ts.isImportDeclaration(node) || ts.isExportDeclaration(node)) return node.moduleSpecifier;
  if (ts.isImportTypeNode(node)) return node.argument.literal;
  if (ts.isCallExpression(node) && node.expression.kind === ts.SyntaxKind.ImportKeyword) return node.arguments[0];
  return undefined;
}

export class ImportGraph {
  #targets = new Map();
  #expires = 0;

  constructor(root) {
    this.root = root;
  }

  /** Each import's `specifier`, its place in the text, and its `target` if that is a file of ours. */
  importsOf(file, text) {
    const source = ts.createSourceFile(file, text, ts.ScriptTarget.Latest);
    const imports = [];
    const visit = (node) => {
      const literal = specifierOf(node);
      if (literal && ts.isStringLiteralLike(literal)) {
        const range = [literal.getStart(source), literal.end];
        imports.push({ specifier: literal.text, range, target: this.#resolve(file, literal.text) });
      }
      ts.forEachChild(node, visit);
    };
    visit(source);
    return imports;
  }

  /** The shortest chain of imports from one file to another, with both, if there is one. */
  path(from, to) {
    const importers = new Map([[from, undefined]]);
    for (const file of importers.keys()) {
      if (file === to) {
        const chain = [];
        for (let link = to; link; link = importers.get(link)) chain.unshift(link);
        return chain;
      }
      for (const target of this.#targetsOf(file)) if (!importers.has(target)) importers.set(target, file);
    }
    return undefined;
  }

  refresh() {
    if (Date.now() < this.#expires) return;
    this.#targets.clear();
    this.#expires = Date.now() + CACHE_MS;
  }

  #targetsOf(file) {
    if (!this.#targets.has(file)) {
      const imports =
        /\.[jt]sx?$/.test(file) && existsSync(file) ? this.importsOf(file, readFileSync(file, 'utf8')) : [];
      this.#targets.set(
        file,
        imports.flatMap(({ target }) => target ?? []),
      );
    }
    return this.#targets.get(file);
  }

  #resolve(importer, specifier) {
    if (specifier.startsWith('#')) return join(this.root, 'packages', specifier.slice(1), 'src/index.ts');
    if (!specifier.startsWith('.')) return undefined;
    const path = resolve(dirname(importer), specifier);
    return ['.ts', '.tsx'].map((extension) => path.replace(/\.js$/, extension)).find(existsSync) ?? path;
  }
}
