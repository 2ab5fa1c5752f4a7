// What the reference shows of one export: its signature and its fields, with their doc comments.
import { join, relative } from 'node:path';
import ts from 'typescript';

const printer = ts.createPrinter({ removeComments: true });
/** A longer signature spells out a schema, which says more in the reference of keys. */
const LONGEST_SIGNATURE = 300;

const oneLine = (text) => text.replace(/\s+/g, ' ').trim();

export const commentOf = (symbol, checker) => oneLine(ts.displayPartsToString(symbol.getDocumentationComment(checker)));

const signatureOf = (node) =>
  oneLine(printer.printNode(ts.EmitHint.Unspecified, node, node.getSourceFile()))
    .replace(/^((?:readonly )?\w+\?:.*) \| undefined;$/, '$1')
    .replace(/import\("[^"]*"\)\.|\b(?:export|declare|readonly) |;$/g, '')
    .replace(/;(?= })/g, '');

const isPublic = (member) =>
  !(ts.getCombinedModifierFlags(member) & ts.ModifierFlags.NonPublicAccessibilityModifier) &&
  !(member.name && ts.isPrivateIdentifier(member.name));

function declaredFields({ members }) {
  return members.filter(isPublic).map((member) => ({
    signature: signatureOf(member),
    comment: oneLine(ts.getTextOfJSDocComment(ts.getJSDocCommentsAndTags(member).at(-1)?.comment) ?? ''),
    fields: [],
  }));
}

/** Of a type that follows from a schema. The compiler's order depends on other files, so they are sorted. */
function inferredFields(type, checker) {
  if (!(type.flags & ts.TypeFlags.Object) || checker.isArrayLikeType(type)) return [];
  const properties = checker.getPropertiesOfType(type).toSorted((a, b) => (a.name < b.name ? -1 : 1));
  return properties.map((property) => {
    const own = checker.getTypeOfSymbol(property);
    const parts = (own.isUnion() ? own.types : [own]).filter(({ flags }) => !(flags & ts.TypeFlags.Undefined));
    const nameOf = (part) => {
      if (part.flags & ts.TypeFlags.BooleanLike) return 'boolean';
      if (part.flags & ts.TypeFlags.Object) return checker.isArrayLikeType(part) ? 'array' : 'object';
      return checker.typeToString(part);
    };
    const optional = property.flags & ts.SymbolFlags.Optional ? '?' : '';
    return {
      signature: `${property.name}${optional}: ${[...new Set(parts.map(nameOf))].sort().join(' | ')}`,
      comment: commentOf(property, checker),
      fields: parts.length === 1 ? inferredFields(parts[0], checker) : [],
    };
  });
}

/** Declarations lose the comments inside a schema, so this finds an export's type in the source. */
export function sourceTypes(root, entryFiles) {
  const sourceOf = (declarations) =>
    join(root, 'packages', relative(join(root, 'dist'), declarations).replace(/d\.ts$/, 'ts'));
  const { options } = ts.getParsedCommandLineOfConfigFile(join(root, 'tsconfig.json'), {}, ts.sys);
  const program = ts.createProgram(entryFiles.map(sourceOf), options);
  const checker = program.getTypeChecker();
  return ({ name, declarations: [node] }) => {
    const module = checker.getSymbolAtLocation(program.getSourceFile(sourceOf(node.getSourceFile().fileName)));
    return { checker, type: checker.getDeclaredTypeOfSymbol(checker.tryGetMemberInModuleExports(name, module)) };
  };
}

export function outlineOf(symbol, sourceTypeOf) {
  const [node] = symbol.declarations;
  if (node.members)
    return { signature: node.heritageClauses?.map(signatureOf).join(' '), fields: declaredFields(node) };
  const signature = signatureOf(node);
  if (/= z\.(in|out)put</.test(signature)) {
    const { type, checker } = sourceTypeOf(symbol);
    const fields = inferredFields(type, checker);
    // A job's and a policy's keys have no comments, but pages of their own.
    return { fields: fields.some(({ comment }) => comment) ? fields : [] };
  }
  return { signature: signature.length > LONGEST_SIGNATURE ? undefined : signature, fields: [] };
}
