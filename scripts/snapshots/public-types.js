// Reads the built declarations behind the package's entry points, as a user's compiler would.
import { readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import ts from 'typescript';
import { commentOf, outlineOf, sourceTypes } from './type-outline.js';

/** Each entry point's exports, by name, and the faults that no snapshot may record. */
export function readPublicApi(root) {
  const { name, exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const files = Object.entries(exports)
    .filter(([, target]) => target.endsWith('.js'))
    .map(([path, target]) => [name + path.slice(1), join(root, target.replace(/js$/, 'd.ts'))]);
  const options = { module: ts.ModuleKind.NodeNext, target: ts.ScriptTarget.ES2023, types: ['node'], strict: true };
  const program = ts.createProgram([...new Map(files).values()], options);
  const checker = program.getTypeChecker();
  const resolved = (symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol);
  const isOwn = (node) => relative(root, node.getSourceFile().fileName).startsWith('dist');

  const entries = files.map(([entry, file]) => {
    const module = checker.getSymbolAtLocation(program.getSourceFile(file));
    const values = new Set(checker.getPropertiesOfType(checker.getTypeOfSymbol(module)).map(({ name }) => name));
    const members = checker
      .getExportsOfModule(module)
      .map((alias) => ({ name: alias.name, isValue: values.has(alias.name), symbol: resolved(alias) }));
    return { entry, members: members.sort((a, b) => (a.name < b.name ? -1 : 1)) };
  });
  const exported = new Set(entries.flatMap(({ members }) => members.map(({ symbol }) => symbol)));
  // Leaving out what is marked @internal can break the declarations that remain.
  const problems = program
    .getSourceFiles()
    .flatMap((file) => (isOwn(file) ? program.getSemanticDiagnostics(file) : []));
  const faults = new Set(
    problems.map(({ file, messageText }) => `${file.fileName}: ${ts.flattenDiagnosticMessageText(messageText, ' ')}`),
  );
  const shown = new Set(exported);

  /** A declaration's text, followed by that of each schema which it takes its type from. */
  function describe(symbol, user) {
    const parts = symbol.declarations.map(print);
    const visit = (node) => {
      const name = ts.isExpressionWithTypeArguments(node)
        ? node.expression
        : (node.typeName ?? node.exprName ?? node.qualifier);
      const target = name && resolved(checker.getSymbolAtLocation(name));
      if (target?.declarations?.every(isOwn) && !(target.flags & ts.SymbolFlags.TypeParameter) && !shown.has(target)) {
        if (ts.isTypeQueryNode(node)) parts.push((shown.add(target), describe(target, user)));
        else
          faults.add(
            `${user} mentions ${target.name}, which is not exported. Export it, or mark that member @internal.`,
          );
      }
      ts.forEachChild(node, visit);
    };
    symbol.declarations.forEach(visit);
    return parts.join('\n');
  }

  const sourceTypeOf = sourceTypes(
    root,
    files.map(([, file]) => file),
  );
  const api = entries.map(({ entry, members }) => ({
    entry,
    members: members.map(({ name, isValue, symbol }) => {
      if (!symbol.declarations?.every(isOwn))
        return {
          name,
          isValue,
          comment: "A dependency's export, in the version that Entente uses.",
          fields: [],
          text: `export { ${name} };`,
        };
      const place = relative(join(root, 'dist'), symbol.declarations[0].getSourceFile().fileName);
      const comment = commentOf(symbol, checker);
      if (comment === '') {
        faults.add(`${name} has no doc comment (packages/${place.replace('.d.ts', '.ts')}).`);
      }
      const note = !isValue && symbol.flags & ts.SymbolFlags.Value ? '// Only its type is exported.\n' : '';
      return { name, isValue, comment, ...outlineOf(symbol, sourceTypeOf), text: note + describe(symbol, name) };
    }),
  }));
  return { api, faults: [...faults] };
}

const byText = (nodes) => nodes.toSorted((a, b) => (a.getText() < b.getText() ? -1 : 1));

/** The compiler writes an inferred type's parts in the order in which it met them, which any other file can change. */
function substituteNode(_, node) {
  if (ts.isUnionTypeNode(node)) return ts.factory.createUnionTypeNode(byText(node.types));
  return ts.isTypeLiteralNode(node) ? ts.factory.createTypeLiteralNode(byText(node.members)) : node;
}

const printer = ts.createPrinter({ removeComments: true }, { substituteNode });

function print(declaration) {
  const node = ts.isVariableDeclaration(declaration) ? declaration.parent.parent : declaration;
  return printer
    .printNode(ts.EmitHint.Unspecified, node, node.getSourceFile())
    .replace(/^ +(#private|private (?!constructor).*);\n/gm, '')
    .replace(/import\("[^"]*"\)\./g, '');
}
