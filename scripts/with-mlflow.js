// node scripts/with-mlflow.js COMMAND...: runs it beside a new MLflow server, whose address is in TRACKERS_MLFLOW.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { startMlflow } from './mlflow-server.js';

const [command, ...args] = process.argv.slice(2);
const { url } = await startMlflow();
const [code] = await once(
  spawn(command, args, { stdio: 'inherit', env: { ...process.env, TRACKERS_MLFLOW: url } }),
  'exit',
);
process.exit(code ?? 1);
