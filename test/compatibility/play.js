// Runs a case of a fixture set. The script that makes a set and the test that resumes it both come through here.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { runClient } from 'entente/client';
import { openModel } from 'entente/core';
import { startServer } from 'entente/server';
import { totals } from './totals.js';

const quiet = (hear = () => {}) => ({ error: hear, warn: hear, info: hear, debug: hear });
export const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));

/**
 * Plays the job `jobs/NAME.json` with mutual TLS, to its end or until `stopAt` accepts a log entry's fields. Each party's
 * policy pins `digest`. Resolves with the job's digest.
 */
export async function play(set, name, { digest, approve, stopAt = () => false } = {}) {
  const job = readJson(set, 'jobs', `${name}.json`);
  const stopper = new AbortController();
  const { signal } = stopper;
  const server = await startServer({
    job,
    out: join(set, 'runs', name),
    listen: '127.0.0.1:0',
    security: { federation: join(set, 'federation') },
    validate: job.kind ? undefined : join(set, 'data/test.csv'),
    plugins: [totals],
    // Its files are named after the machine.
    trackers: { tensorboard: false, mlflow: false },
    log: quiet((_, fields = {}) => stopAt(fields) && stopper.abort()),
    signal,
  });
  const parties = job.parties.map((party) =>
    runClient({
      target: { invite: join(set, 'federation/invites', `${party}.invite`), server: server.address },
      data: join(set, 'data', `${party}.csv`),
      state: join(set, 'parties', party),
      policy: digest ? { job_digests: [digest] } : { hopping: true },
      plugins: [totals],
      approve,
      log: quiet(),
      signal,
    }),
  );
  const { job_digest: offered } = server.status();
  const all = [server.finished, ...parties];
  try {
    await Promise.all(all);
  } catch (error) {
    // A party that the server sends away is not told the cause.
    if (/at the server/.test(error.message) && !signal.aborted) await server.finished;
    if (!signal.aborted) throw error;
  } finally {
    stopper.abort();
    await Promise.allSettled(all);
  }
  return offered;
}

/** A model's tensors as plain numbers, by name. */
export async function numbersOf(path, choice) {
  const { weights, optimizerState, extra } = (await openModel(path, choice)).checkpoint;
  const tensors = [...weights, ...optimizerState, ...extra.tensors];
  return Object.fromEntries(tensors.map(([name, { data }]) => [name, Array.from(data, Number)]));
}

export function historyOf(folder) {
  return readFileSync(join(folder, 'history.jsonl'), 'utf8').split('\n').filter(Boolean).map(JSON.parse);
}
