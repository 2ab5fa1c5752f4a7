import { open } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { basename, join } from 'node:path';
import { text as readText } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { MANIFEST_FILE, manifestFile } from '../folder/manifest.js';
import type { Access } from './access.js';
import { locate } from './downloads.js';
import type { Feed } from './feed.js';
import type { Page } from './html.js';
import type { Start } from './view.js';

const FILES = '/files/';
const LONGEST_SIGN_IN = 1024;

const HEADERS = new Map([
  ['cache-control', 'no-store'],
  ['content-security-policy', "default-src 'none'; sandbox"],
  ['cross-origin-resource-policy', 'same-origin'],
  ['referrer-policy', 'no-referrer'],
  ['x-content-type-options', 'nosniff'],
]);

export interface Site {
  readonly folder: string;
  readonly access: Access;
  readonly page: Page;
  readonly feed: Feed;
}

export async function route(site: Site, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { access, feed } = site;
  const [path = ''] = (request.url ?? '').split('?');
  const methods = path === '/session' ? ['GET', 'POST'] : ['GET'];
  const visitor = access.judge(request);
  response.setHeaders(HEADERS);
  if (visitor === 'foreign') {
    refuse(response, 403, 'Open the dashboard as localhost or 127.0.0.1. Under any other name it needs a token.');
  } else if (!methods.includes(request.method ?? '')) {
    refuse(response.setHeader('allow', methods.join(', ')), 405, `This takes only ${methods.join(' and ')}.`);
  } else if (request.method === 'POST') await signIn(access, request, response);
  else if (visitor === 'anonymous') {
    response.setHeader('www-authenticate', 'Bearer');
    if (path === '/') show(site, response, { mode: 'sign-in' });
    else refuse(response, 401, "Give the dashboard's token.");
  } else if (path === '/') show(site, response, { mode: 'live', view: await feed.current(), now: Date.now() });
  else if (path === '/session') response.writeHead(204).end();
  else if (path === '/events') await feed.subscribe(response);
  else if (path.startsWith(FILES)) await download(site.folder, path.slice(FILES.length), response);
  else refuse(response, 404, 'There is no such page.');
}

export function refuse(response: ServerResponse, status: number, reason: string): void {
  response.writeHead(status, { 'content-type': 'text/plain; charset=utf-8' }).end(`${reason}\n`);
}

function show({ page }: Site, response: ServerResponse, start: Start): void {
  response.setHeader('content-security-policy', `${page.policy(start.mode)}; frame-ancestors 'none'`);
  response.writeHead(start.mode === 'sign-in' ? 401 : 200, { 'content-type': 'text/html; charset=utf-8' });
  response.end(page.html(start));
}

/** The token comes as the body, so that it is in no address bar, history or proxy's log. */
async function signIn(access: Access, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const short = Number(request.headers['content-length']) <= LONGEST_SIGN_IN;
  const cookie = short ? access.signIn(request, await readText(request)) : undefined;
  if (cookie === undefined) refuse(response.setHeader('connection', 'close'), 401, 'That is not the token.');
  else response.writeHead(204, { 'set-cookie': cookie }).end();
}

async function download(folder: string, encoded: string, response: ServerResponse): Promise<void> {
  const manifest = await manifestFile.read(join(folder, MANIFEST_FILE));
  const path = manifest && locate(folder, manifest, decoded(encoded));
  // Once it is open, pruning cannot cut it short.
  const file = path === undefined ? undefined : await open(path).catch(() => undefined);
  if (path === undefined || !file) {
    refuse(response, 404, 'The run has no such file, or no longer: older checkpoints are deleted as it goes on.');
    return;
  }
  try {
    const { size } = await file.stat();
    response.writeHead(200, {
      'content-type': 'application/octet-stream',
      'content-length': size,
      'content-disposition': `attachment; filename="${basename(path).replace(/[^\w.-]/g, '_')}"`,
    });
    // The log may grow meanwhile.
    if (size > 0) await pipeline(file.createReadStream({ end: size - 1, autoClose: false }), response);
    else response.end();
  } finally {
    await file.close();
  }
}

function decoded(path: string): string {
  try {
    return decodeURIComponent(path);
  } catch {
    return '';
  }
}
