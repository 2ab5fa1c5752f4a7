import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { onTestFinished } from 'vitest';

/** A loopback HTTP server, or with `tls` an HTTPS one, until the test ends. Returns its URL. */
export async function serveHttp(handler, tls) {
  const server = tls ? createSecureServer(tls, handler) : createServer(handler);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `${tls ? 'https' : 'http'}://127.0.0.1:${server.address().port}`;
}
