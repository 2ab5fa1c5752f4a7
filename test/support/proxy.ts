import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';

/**
 * A loopback TCP proxy that misbehaves. It delays everything by `delay` ms and cuts a link that has been idle for
 * `idle` ms. `fate(n)` may end the nth connection after some bytes: `{ after, by: 'cut' | 'stall' }`.
 */
export async function startProxy(target, { delay = 0, idle = 0, fate = () => undefined } = {}) {
  const [host, port] = target.split(':');
  const sockets = new Set();
  const seen = { connections: 0, cut: 0, stall: 0, idle: 0 };
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ host, port, noDelay: true });
    const { after = Infinity, by } = fate(seen.connections++) ?? {};
    let [bytes, stalled] = [0, false];
    const cut = () => [near, far].forEach((socket) => socket.destroy());
    near.setTimeout(idle, () => (seen.idle++, cut()));
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from.on('error', () => undefined));
      // A stalled link passes on nothing, not even its end.
      from.on('close', () => stalled || setTimeout(() => to.end(), delay));
      from.on('data', (data) => {
        if (stalled) return;
        if ((bytes += data.length) < after) return void setTimeout(() => to.write(data), delay);
        seen[by]++;
        stalled = true;
        if (by === 'cut') cut();
      });
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cutAll = () => sockets.forEach((socket) => socket.destroy());
  onTestFinished(() => (server.close(), cutAll()));
  return { address: `127.0.0.1:${server.address().port}`, seen, cutAll };
}

/** A loopback port that was free a moment ago. It lies below the range that the system hands out by itself. */
export async function freeAddress() {
  for (;;) {
    const port = 20_000 + Math.floor(Math.random() * 10_000);
    const server = createServer();
    const free = await once(server.listen(port, '127.0.0.1'), 'listening').catch(() => false);
    await new Promise((resolve) => server.close(resolve));
    if (free) return `127.0.0.1:${port}`;
  }
}
