import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { request } from 'node:http';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { historyOf } from '../support/federation.js';
import { serveHttp } from '../support/http.js';

export const MLFLOW = process.env.TRACKERS_MLFLOW;
if (!MLFLOW) throw new Error('These tests need MLflow. Run: npm run test:trackers');

export const program = (name) => (process.env.TRACKERS_BIN ? join(process.env.TRACKERS_BIN, name) : name);

export async function python(...args) {
  const env = { ...process.env, MLFLOW_TRACKING_URI: MLFLOW, MLFLOW_DISABLE_TELEMETRY: 'true', DO_NOT_TRACK: 'true' };
  return (await promisify(execFile)(program('python'), args, { env, maxBuffer: 1 << 28 })).stdout;
}

export async function readEvents(folder) {
  return JSON.parse(await python(join(import.meta.dirname, 'read-events.py'), join(folder, 'tensorboard')));
}

/** What a tracker should show of a history: for each name, its [round, value] pairs. */
export function curvesOf(out, precision = (value) => value) {
  const curves = {};
  for (const { round, train_loss: loss, parties, validation = {} } of historyOf(out)) {
    const validated = Object.entries(validation).map(([name, value]) => [`validation/${name}`, value]);
    for (const [name, value] of [['train_loss', loss], ['parties', parties.length], ...validated])
      (curves[name] ??= []).push([round, precision(value)]);
  }
  return curves;
}

export async function api(endpoint, message) {
  const post = message && { method: 'POST', body: JSON.stringify(message) };
  const headers = { 'content-type': 'application/json', connection: 'close' };
  const response = await fetch(`${MLFLOW}/api/2.0/mlflow/${endpoint}`, { headers, ...post });
  const answer = await response.json();
  if (!response.ok) throw new Error(`${endpoint}: ${answer.message}`);
  return answer;
}

export const newExperiment = () => `test ${randomUUID()}`;

/** An experiment's runs by name, each with every value of every metric in the order of step and time. */
export async function runsIn(name) {
  const { experiment } = await api(`experiments/get-by-name?${new URLSearchParams({ experiment_name: name })}`);
  const { runs = [] } = await api('runs/search', { experiment_ids: [experiment.experiment_id] });
  const byKey = (pairs = []) => Object.fromEntries(pairs.map(({ key, value }) => [key, value]));
  const read = async ({ info, data }) => {
    const curves = {};
    for (const { key } of data.metrics ?? []) {
      const query = new URLSearchParams({ run_id: info.run_id, metric_key: key, max_results: '25000' });
      const { metrics } = await api(`metrics/get-history?${query}`);
      metrics.sort((a, b) => a.step - b.step || a.timestamp - b.timestamp);
      curves[key] = metrics.map(({ step, value }) => [step, value]);
    }
    return { ...info, params: byKey(data.params), tags: byKey(data.tags), curves };
  };
  const all = [];
  for (const run of runs) all.push(await read(run));
  return all.sort((a, b) => a.run_name.localeCompare(b.run_name));
}

export async function artifactsOf({ run_id }, path = '') {
  const { files = [] } = await api(`artifacts/list?${new URLSearchParams({ run_id, ...(path && { path }) })}`);
  const lists = files.map((file) => (file.is_dir ? artifactsOf({ run_id }, file.path) : file.path));
  return (await Promise.all(lists)).flat().sort();
}

/**
 * Stands before MLflow. `fate(request)` may return 'refuse', which answers 503; 'hang'; or 'lose', which passes the
 * request on and loses the answer. `answered(request)` is called once MLflow has acted on one.
 */
export function faultyMlflow(fate = () => undefined, answered = () => undefined) {
  return serveHttp((incoming, response) => {
    const chosen = fate(incoming);
    if (chosen === 'hang') return;
    if (chosen === 'refuse') return void response.writeHead(503).end();
    const { method, headers, url } = incoming;
    const onward = request(MLFLOW + url, { method, headers, agent: false }, (answer) => {
      if (chosen === 'lose') response.destroy();
      else answer.pipe(response.writeHead(answer.statusCode, answer.headers));
      answer.resume();
      answered(incoming);
    });
    incoming.on('error', () => onward.destroy()).pipe(onward.on('error', () => response.destroy()));
  });
}
