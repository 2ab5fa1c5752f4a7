import { Option, type Command } from 'commander';
import { action } from '../action.js';
import { repeated, seconds, wholeNumber, withRuntimeFlags } from './flags.js';

/** Adds `entente worker`. */
export function declareWorkerCommand(program: Command): void {
  const command = program
    .command('worker')
    .description("run later stages of parties' pipelines on this machine")
    .requiredOption('--listen <host:port>', 'where parties connect, such as 0.0.0.0:7500');
  const secure = [
    new Option('--party <name>', 'a party that may use it, and gets an invite (repeatable)').argParser(repeated),
    new Option('--state <dir>', "holds the worker's key and its invites").default('./worker'),
    new Option('--public-host <name>', 'the name or NAME:PORT that the invites give'),
    new Option('--reinvite <name>', "void a party's key, and invite it again (repeatable)").argParser(repeated),
  ];
  for (const option of secure) command.addOption(option.conflicts('insecure'));
  withRuntimeFlags(command)
    .option('--insecure', 'no TLS, for a trial on loopback')
    .option('--max-stages <count>', 'how many stages it runs at once (default: 64)', wholeNumber)
    .action(action(() => import('../commands/worker.js')));
}

export interface WorkerFlags {
  readonly worker?: readonly string[];
  readonly workerInvite?: readonly string[];
  readonly insecureWorkers?: boolean;
  readonly workerTimeout?: number;
}

/** Adds the flags by which a party names its workers. */
export function withWorkerFlags(command: Command): Command {
  return command
    .option('--worker <host:port>', "a worker for a pipeline's next stage (repeatable)", repeated)
    .option('--worker-invite <file>', "each worker's invite, in the same order; it has an address too", repeated)
    .addOption(new Option('--insecure-workers', 'reach workers on loopback without TLS').conflicts('workerInvite'))
    .option('--worker-timeout <seconds>', 'how long to wait for a worker that is away (default: 600)', seconds);
}
