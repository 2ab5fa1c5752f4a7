import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';

const START_SECONDS = 180;

/** Starts an empty `mlflow server` on loopback. The program is in TRACKERS_BIN, or on the PATH. */
export async function startMlflow() {
  const folder = mkdtempSync(join(tmpdir(), 'entente-mlflow-'));
  const port = await freePort();
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('MLFLOW_'))),
    PATH: [process.env.TRACKERS_BIN, process.env.PATH].filter(Boolean).join(delimiter),
    MLFLOW_DISABLE_TELEMETRY: 'true',
    DO_NOT_TRACK: 'true',
    // Its job runner is several more processes, for features that are not used here.
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION: 'false',
  };
  const stores = ['--backend-store-uri', 'sqlite:///mlflow.db', '--artifacts-destination', join(folder, 'artifacts')];
  const args = ['server', '--host', '127.0.0.1', '--port', String(port), '--workers', '1', ...stores];
  // In a process group of its own, since the process that answers is its child.
  const child = spawn('mlflow', args, { cwd: folder, env, detached: true, stdio: ['ignore', 'ignore', 'pipe'] });
  const stop = () => {
    try {
      if (child.pid) process.kill(-child.pid, 'SIGKILL');
    } catch {
      // It has ended by itself.
    }
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  };
  process.once('exit', stop);
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));
  await listening(child);
  return { url: `http://127.0.0.1:${port}`, pid: child.pid, stop: () => (process.off('exit', stop), stop()) };
}

function listening(child) {
  let log = '';
  return new Promise((resolve, reject) => {
    const fail = (why) => reject(new Error(`${why}\n${log}`));
    setTimeout(fail, 1000 * START_SECONDS, `MLflow did not start within ${START_SECONDS} seconds.`).unref();
    child.on('error', () => fail('There is no `mlflow`. Install it, and put its folder in TRACKERS_BIN or the PATH.'));
    child.on('exit', () => fail('MLflow ended as it started.'));
    child.stderr.setEncoding('utf8').on('data', (text) => {
      log = (log + text).slice(-4000);
      if (/running on http|Listening at/.test(log)) resolve();
    });
  });
}

async function freePort() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}
