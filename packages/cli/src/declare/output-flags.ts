import type { Command } from 'commander';

export interface OutputFlags {
  readonly out?: string;
  readonly force?: boolean;
}

export function withOutputFlags(command: Command): Command {
  return command
    .option('--out <file>', 'the file to write (default: standard output)')
    .option('--force', 'replace that file if it exists');
}
