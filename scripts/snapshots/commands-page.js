import { code, page, plain, table } from './markdown.js';

const GLOBAL = 'Global Options:';

/** The arguments and flags in a command's help, as rows, by their heading. */
function groupsOf(paragraphs) {
  return paragraphs.map((paragraph) => {
    const [heading, ...lines] = paragraph.replace(/\n {3,}/g, ' ').split('\n');
    const entries = lines.map((line) => line.trim().split(/ {2,}/)).filter(([name]) => name !== '-h, --help');
    return { heading, rows: entries.map(([name, meaning]) => [code(name), plain(meaning)]) };
  });
}

/** `help` is that of every command, each below its command line. */
export function commandsPage(help) {
  const commands = help
    .split(/^\$ (?=entente )/m)
    .slice(2)
    .map((text) => {
      const [head, summary, ...paragraphs] = text.trim().split('\n\n');
      const [, name, usage] = /^(.*) --help\nUsage: (.*)/.exec(head);
      return { name, usage, summary: summary.replaceAll('\n', ' '), groups: groupsOf(paragraphs) };
    })
    .filter(({ usage }) => !usage.endsWith('[command]'));
  const tableOf = (groups) =>
    table(
      ['Argument', 'Meaning'],
      groups.flatMap(({ rows }) => rows),
    );
  return page(
    'Commands',
    "the commands' help",
    'Every command takes `--help`, and these:',
    tableOf(commands[0].groups.filter(({ heading }) => heading === GLOBAL)),
    commands.map(({ name, usage, summary, groups }) => [
      `## ${name}`,
      `${code(usage)}: ${summary}.`,
      tableOf(groups.filter(({ heading }) => heading !== GLOBAL)),
    ]),
  );
}
