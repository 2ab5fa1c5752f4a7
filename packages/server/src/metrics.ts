import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { Counter, Gauge, Registry } from 'prom-client';
import { formatAddress, listenError, parseAddress } from '#protocol';
import { BoundedSockets } from './listener/sockets.js';
import type { HostStatus, RunGauge } from './status.js';
import { bears } from './token.js';

const MOST_CONNECTIONS = 64;

interface Reading {
  readonly status: HostStatus;
  readonly gauges: readonly RunGauge[];
}

export interface MetricsServer {
  readonly address: string;
  close(): void;
}

/** Serves Prometheus metrics at /metrics. They name no party and no column, and only `token` shows any result. */
export async function serveMetrics(
  listen: string,
  token: string | undefined,
  read: () => Reading,
): Promise<MetricsServer> {
  const address = parseAddress(listen);
  const server = createServer((request, response) => {
    if (request.url?.split('?')[0] !== '/metrics') {
      response.writeHead(404).end();
      return;
    }
    const isKnown = token !== undefined && bears(request, token);
    if (token !== undefined && !isKnown) {
      response.writeHead(401, { 'www-authenticate': 'Bearer' }).end();
      return;
    }
    const registry = snapshot(read(), isKnown);
    void registry.metrics().then((text) => response.writeHead(200, { 'content-type': registry.contentType }).end(text));
  });
  const sockets = new BoundedSockets(MOST_CONNECTIONS);
  server.on('connection', (socket: Socket) => sockets.add(socket));
  await once(server.listen(address), 'listening').catch((error: unknown) => {
    throw listenError(address, error);
  });
  return {
    address: formatAddress({ host: address.host, port: (server.address() as AddressInfo).port }),
    close: () => server.close().closeAllConnections(),
  };
}

function snapshot({ status, gauges }: Reading, withResults: boolean): Registry {
  const registry = new Registry();
  const registers = [registry];
  const gauge = (name: string, help: string, value: number): void => new Gauge({ name, help, registers }).set(value);
  const counter = (name: string, help: string, value: number): void =>
    new Counter({ name, help, registers }).inc(value);
  const { user, system } = process.cpuUsage();

  for (const { name, help, value } of gauges.filter(({ isResult }) => withResults || !isResult)) {
    if (typeof value === 'number') gauge(name, help, value);
    else {
      const labelled = new Gauge({ name, help, labelNames: ['measure'], registers });
      for (const [measure, one] of Object.entries(value)) labelled.set({ measure }, one);
    }
  }
  gauge('entente_parties', 'Parties on the roster.', status.parties.length);
  gauge('entente_parties_connected', 'Parties connected.', status.parties.filter((party) => party.connected).length);
  gauge('entente_parties_awaited', 'Parties that the server is waiting for.', status.waiting_for.length);
  counter('entente_sent_bytes_total', 'Bytes of tensors sent.', status.bytes_sent);
  counter('entente_received_bytes_total', 'Bytes of tensors received.', status.bytes_received);
  counter('entente_rejected_updates_total', 'Results that were rejected.', status.rejected_updates);
  gauge('process_resident_memory_bytes', 'Resident memory size in bytes.', process.memoryUsage.rss());
  counter('process_cpu_seconds_total', 'Total user and system CPU time spent in seconds.', (user + system) / 1e6);
  return registry;
}
