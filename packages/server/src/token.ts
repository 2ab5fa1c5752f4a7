import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { EntenteError } from '#core';

const SHORTEST = 16;
const LONGEST = 512;

export const MAKE_A_TOKEN = '`openssl rand -hex 16` makes a token.';

export function checkToken(token: string, what: string): void {
  if (new RegExp(`^[!-~]{${SHORTEST},${LONGEST}}$`).test(token)) return;
  const message = `${what} must be ${SHORTEST} to ${LONGEST} ASCII letters, digits or signs, without spaces. ${MAKE_A_TOKEN}`;
  throw new EntenteError('usage', message);
}

export function bears(request: IncomingMessage, token: string): boolean {
  return sameSecret(/^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1] ?? '', token);
}

export function sameSecret(a: string, b: string): boolean {
  const digest = (text: string): Buffer => createHash('sha256').update(text).digest();
  return timingSafeEqual(digest(a), digest(b));
}
