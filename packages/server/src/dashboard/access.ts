import { createHash, createHmac, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { EntenteError, formatAddress, isLoopback, parseAddress, type Address } from '#core';

const SHORTEST_TOKEN = 16;
const LONGEST_TOKEN = 512;
const TOKEN_ADVICE = 'Set ENTENTE_DASHBOARD_TOKEN or --dashboard-token-file; `openssl rand -hex 16` makes a token.';

/** Decides who may see a dashboard: whoever has the token or, without one, this machine. */
export class Access {
  readonly #token: string | undefined;

  constructor(address: Address, token: string | undefined) {
    if (token === undefined && !isLoopback(address.host)) {
      const message = `Without a token the dashboard listens only on this machine, not on ${formatAddress(address)}. ${TOKEN_ADVICE}`;
      throw new EntenteError('usage', message);
    }
    if (token !== undefined && !new RegExp(`^[!-~]{${SHORTEST_TOKEN},${LONGEST_TOKEN}}$`).test(token)) {
      const message = `The dashboard's token must be ${SHORTEST_TOKEN} to ${LONGEST_TOKEN} ASCII letters, digits or signs, without spaces. ${TOKEN_ADVICE}`;
      throw new EntenteError('usage', message);
    }
    this.#token = token;
  }

  /** `foreign`: another site's name has been pointed at this machine, so that its pages could read ours. */
  judge(request: IncomingMessage): 'allowed' | 'anonymous' | 'foreign' {
    const { host, authorization = '', cookie = '' } = request.headers;
    if (this.#token === undefined) return namesThisMachine(host) ? 'allowed' : 'foreign';
    const bearer = /^Bearer +(\S+)$/i.exec(authorization)?.[1] ?? '';
    const session = this.#session(request, this.#token);
    const known = same(bearer, this.#token) || cookie.split(';').some((pair) => same(pair.trim(), session));
    return known ? 'allowed' : 'anonymous';
  }

  /** The `Set-Cookie` header for a browser that gave the right token. */
  signIn(request: IncomingMessage, given: string): string | undefined {
    if (this.#token === undefined || !same(given.trim(), this.#token)) return undefined;
    const secure = request.headers['x-forwarded-proto'] === 'https' ? '; Secure' : '';
    return `${this.#session(request, this.#token)}; HttpOnly; SameSite=Strict${secure}`;
  }

  /** It outlives a restart of the server. All ports of a host share their cookies, so it is good for this port alone. */
  #session({ socket: { localPort = 0 } }: IncomingMessage, token: string): string {
    return `entente-${localPort}=${createHmac('sha256', token).update(`session ${localPort}`).digest('hex')}`;
  }
}

/** Any port will do: a tunnel has its own. */
function namesThisMachine(host = ''): boolean {
  try {
    return isLoopback(parseAddress(host, 80).host);
  } catch {
    return false;
  }
}

function same(a: string, b: string): boolean {
  const digest = (text: string): Buffer => createHash('sha256').update(text).digest();
  return timingSafeEqual(digest(a), digest(b));
}
