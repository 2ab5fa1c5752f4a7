import { format, resolveConfig } from 'prettier';

export const pretty = async (path, text) => format(text, { ...(await resolveConfig(path)), filepath: path });

export const code = (text) => `\`${text}\``;

export const sentence = (text) => text[0].toUpperCase() + text.slice(1);

/** Text from a schema or a flag's help, in which Markdown must find no markup. */
export const plain = (text) => text.replace(/[<*[$]/g, '\\$&');

export function table(head, rows) {
  const line = (cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [head, head.map(() => '-'), ...rows].map(line).join('\n');
}

/** A page of the reference, from its paragraphs. */
export function page(title, source, ...parts) {
  const note = `<!-- Written by \`npm run snapshots\` from ${source}. Change those, and not this page. -->`;
  return [note, `# ${title}`, ...parts.flat(Infinity).filter(Boolean)].join('\n\n');
}
