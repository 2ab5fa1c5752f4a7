import { code, page } from './markdown.js';

const listOf = (fields, indent = '') =>
  fields.flatMap(({ signature, comment, fields }) => [
    `${indent}- ${code(signature)}${comment && `: ${comment}`}`,
    ...listOf(fields, `${indent}  `),
  ]);

export function libraryPage(api) {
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
        listOf(fields).join('\n'),
      ]),
    ]),
  );
}
