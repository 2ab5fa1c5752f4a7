// The real server and real clients, with a trainer that hands the model straight back.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { playRole } from './measure.js';

const namesOf = (parties) => Array.from({ length: parties }, (_, i) => `p${i}`);
const quiet = { error: console.error, warn: () => undefined, info: () => undefined, debug: () => undefined };

await playRole({
  async server({ folder, parties, width, rounds, job, tls }) {
    const { startServer } = await import('entente/server');
    const [ends, samples] = [[], []];
    const info = (_, { event, round } = {}) => {
      if (event !== 'round') return;
      ends.push(performance.now());
      if (round % 100 === 0)
        samples.push({ round, megabytes: process.memoryUsage.rss() / 1e6, files: readdirSync('/dev/fd').length });
    };
    const server = await startServer({
      job: {
        parties: namesOf(parties),
        rounds,
        nn_define: [width, width, 1].map((size) => ({ layer: 'Linear', out_features: size })),
        loss: { loss_fn: 'MSELoss' },
        optimizer: { optimizer: 'SGD', lr: 0.1 },
        trainer: { name: 'idle', version: '1' },
        secure_aggregation: false,
        ...job,
      },
      out: join(folder, 'run'),
      listen: '127.0.0.1:0',
      security: tls ? { federation: join(folder, 'federation') } : { insecure: true },
      log: { ...quiet, info },
    });
    process.send(server.address);
    await server.finished;
    return { ends, samples };
  },

  async parties({ folder, address, parties, tls }) {
    const { runClient } = await import('entente/client');
    const { defineTrainer, z } = await import('entente/trainers');
    const create = () => ({ train: async ({ weights }) => ({ weights, loss: 1 }) });
    const plugins = [defineTrainer({ name: 'idle', version: '1', settings: z.strictObject({}), create })];
    await Promise.all(
      namesOf(parties).map((name) => {
        const invite = join(folder, 'federation', 'invites', `${name}.invite`);
        const target = tls ? { invite } : { server: address, name, insecure: true };
        const [data, state] = [join(folder, 'data.csv'), join(folder, name)];
        return runClient({ target, data, state, policy: { secure_aggregation: false }, plugins, log: quiet });
      }),
    );
  },
});
