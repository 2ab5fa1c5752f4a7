import { InvalidArgumentError, Option, type Command } from 'commander';
import { action } from '../action.js';

/** Reads a number of days, which may be a fraction. */
function days(text: string): number {
  const count = /^\d*\.?\d+$/.test(text) ? Number(text) : NaN;
  if (!(count > 0 && count <= 3650)) throw new InvalidArgumentError('Give a number of days, above 0 and up to 3650.');
  return count;
}

function inviteDays(): Option {
  return new Option('--invite-days <days>', 'how long a new invite can be used (default: 7)').argParser(days);
}

export interface AuthorityFlags {
  readonly caCert?: string;
  readonly caKey?: string;
  readonly inviteDays?: number;
  readonly certificateDays?: number;
}

/** Adds a server's flags for the operator's own CA and for lifetimes. */
export function withAuthorityFlags(command: Command): Command {
  const options = [
    new Option('--ca-cert <file>', "your own CA's certificate, then those above it, as PEM"),
    new Option('--ca-key <file>', "that CA's private key, as PEM"),
    inviteDays(),
    new Option('--certificate-days <days>', 'how long a certificate lasts; it renews half-way (default: 30)').argParser(
      days,
    ),
  ];
  for (const option of options) command.addOption(option.conflicts('insecure'));
  return command.hook('preAction', () => {
    const { caCert, caKey } = command.opts<AuthorityFlags>();
    if ((caCert === undefined) !== (caKey === undefined)) command.error('error: give both --ca-cert and --ca-key');
  });
}

/** Adds `entente invite` and `entente revoke`. */
export function declareIdentityCommands(program: Command): void {
  const declare = (name: string, description: string): Command =>
    program
      .command(name)
      .description(description)
      .argument('<party>', "the party's name")
      .option('--federation <dir>', "the server's federation folder", './federation');

  declare('invite', 'write a new invite for a party, and print its path')
    .addOption(inviteDays())
    .action(action(() => import('../commands/invite.js')));

  declare('revoke', "shut a party's key and invite out for good, even from a running server").action(
    action(() => import('../commands/revoke.js')),
  );
}
