import { code, page } from './markdown.js';

const listOf = (fields, indent = '') =>
  fields.flatMap(({ signature, comment, fields }) => [
    `${indent}- ${code(signature)}${comment && `: ${comment}`}`,
    ...listOf(fields, `${indent}  `),
  ]);

export function libraryPage(api) {
  const names = new Set(api.flatMap(({ members }) => members.map(({ name }) => name)));
  const basesOf = (signature = '') => {
    const bases = signature.startsWith('extends ') ? signature.match(/\w+/g).filter((name) => names.has(name)) : [];
    return bases.length > 0 && `See also ${bases.map((name) => `[${name}](#${name.toLowerCase()})`).join(', ')}.`;
  };
  return page(
    "The library's exports",
    'their declarations and doc comments',
    '[The library](../library.md), [plugins](../plugins.md) and [workflows](../workflows.md) show them in use.',
    api.map(({ entry, members }) => [
      `## ${entry}`,
      members.map(({ name, signature, comment, fields }) => [
        `### ${name}`,
        signature && code(signature),
        comment,
        basesOf(signature),
        listOf(fields).join('\n'),
      ]),
    ]),
  );
}
