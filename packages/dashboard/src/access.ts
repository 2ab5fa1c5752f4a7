import { createHmac, randomBytes } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { EntenteError } from '#core';
import { formatAddress, isLoopback, type Address } from '#protocol';
import { bears, checkToken, MAKE_A_TOKEN, sameSecret } from '#server';

const PASS_MS = 60_000;

/** Decides who may see a dashboard: whoever has its token. There is no cookie, since a host's ports all share those. */
export class Access {
  readonly token: string;
  readonly #passKey = randomBytes(32);

  /** Without a token it makes one up. Serving a network takes the operator's own. */
  constructor(address: Address, token: string | undefined) {
    if (token === undefined && !isLoopback(address.host)) {
      const message = `Without a token of your own the dashboard listens only on this machine, not on ${formatAddress(address)}. Set ENTENTE_DASHBOARD_TOKEN or --dashboard-token-file; ${MAKE_A_TOKEN}`;
      throw new EntenteError('usage', message);
    }
    this.token = token ?? randomBytes(16).toString('hex');
    checkToken(this.token, "The dashboard's token");
  }

  hasToken(request: IncomingMessage): boolean {
    return bears(request, this.token);
  }

  /** A browser's download can send no header, so its address carries this. It is good for one file and one minute. */
  passFor(file: string, until = Date.now() + PASS_MS): string {
    return `${until}-${createHmac('sha256', this.#passKey).update(`${until} ${file}`).digest('hex')}`;
  }

  acceptsPass(pass: string, file: string): boolean {
    const until = parseInt(pass);
    return Date.now() <= until && sameSecret(pass, this.passFor(file, until));
  }
}
