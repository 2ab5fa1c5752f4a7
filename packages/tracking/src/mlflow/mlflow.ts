import { z } from 'zod';
import { printable, quote, VERSION, type Logger } from '#core';
import type { TrackedRun, Tracker, TrackerContext, TrackerSession } from '../tracker.js';
import { accessTo, variable } from './access.js';
import { Artifacts, proxyUrlOf } from './artifacts.js';
import { keyFor, tagFor, type Pair } from './limits.js';
import { RemoteRun, runMessage, type RunMessage } from './remote-run.js';
import { Refusal, Rest } from './rest.js';
import { MlflowSession } from './session.js';
import type { MlflowSettings } from './settings.js';

/** A run is found again by this tag, so one whose creation was never answered is not made twice. */
const ID_TAG = 'entente.run';
const DEFAULT_EXPERIMENT = '0';

const experimentId = z.object({ experiment_id: z.string() });
const oneRun = z.object({ run: runMessage });
const someRuns = z.object({ runs: z.array(runMessage).default([]) });

/** Where runs go. Whatever is named here is looked up only once there is a run to send. */
interface Place {
  readonly experimentName: string | undefined;
  readonly experimentId: string | undefined;
  /** A run that someone else has made for this one, as `mlflow run` does. */
  readonly runId: string | undefined;
}

export class Mlflow implements Tracker {
  readonly label: string;
  readonly flags: readonly string[];
  readonly #parents = new Map<string, RunMessage['info']>();
  readonly #said = new Set<string>();

  private constructor(
    private readonly rest: Rest,
    private readonly place: Place,
    readonly pause: number,
    private readonly log: Logger,
  ) {
    this.label = `MLflow at ${rest.url}`;
    const { experimentName: name } = place;
    this.flags = ['--mlflow', rest.url, ...(name === undefined ? [] : ['--mlflow-experiment', name])];
  }

  static async create({ uri, experiment, pause }: MlflowSettings, { log, signal }: TrackerContext): Promise<Mlflow> {
    const place = {
      experimentName: experiment ?? variable('EXPERIMENT_NAME'),
      experimentId: experiment === undefined ? variable('EXPERIMENT_ID') : undefined,
      runId: variable('RUN_ID'),
    };
    return new Mlflow(new Rest(await accessTo(uri), signal), place, pause, log);
  }

  async open(run: TrackedRun): Promise<TrackerSession> {
    const { found, tags } = await this.#runFor(run).catch((error: unknown) => {
      this.#parents.clear();
      throw error;
    });
    const remote = new RemoteRun(this.rest, found);
    const session = new MlflowSession(run, remote, run.party === undefined ? this.#artifactsOf(remote) : undefined);
    await session.begin(tags);
    if (!run.parent) {
      const page = `${this.rest.url}/#/experiments/${found.info.experiment_id}/runs/${remote.id}`;
      this.#sayOnce('info', `MLflow has this run at ${printable(page)}`);
    }
    return session;
  }

  async #runFor(run: TrackedRun): Promise<{ found: RunMessage; tags: Pair[] }> {
    const parent = run.parent && (await this.#parentOf(run.parent));
    const tags = tagsOf(run, parent?.run_id);
    // A simulation's parties inherit the variable, but the run that it names is the server's.
    const given = parent || run.party !== undefined ? undefined : this.place.runId;
    if (given !== undefined) return { found: await this.#givenRun(given, run), tags };
    const experiment = parent?.experiment_id ?? (await this.#experiment());
    const filter = `tags.\`${ID_TAG}\` = '${keyFor(run.id)}'`;
    const { runs } = await this.rest.post('runs/search', { experiment_ids: [experiment], filter }, someRuns);
    const known = runs.find(({ data }) => data.metrics.length > 0) ?? runs[0];
    if (known) return { found: known, tags };
    const name = tagFor('name', run.name).value.slice(0, 250);
    const request = { experiment_id: experiment, run_name: name, start_time: run.startTime, tags };
    return { found: (await this.rest.post('runs/create', request, oneRun)).run, tags };
  }

  async #parentOf(parent: TrackedRun): Promise<RunMessage['info']> {
    const info = this.#parents.get(parent.id) ?? (await this.#runFor(parent)).found.info;
    this.#parents.set(parent.id, info);
    return info;
  }

  async #givenRun(id: string, run: TrackedRun): Promise<RunMessage> {
    const { run: found } = await this.rest.get('runs/get', { run_id: id }, oneRun);
    if ((found.data.tags.get(ID_TAG) ?? keyFor(run.id)) === keyFor(run.id)) return found;
    throw new Error("MLFLOW_RUN_ID names a run that holds another training's measures. Unset it.");
  }

  async #experiment(): Promise<string> {
    const { experimentName: name, experimentId: id } = this.place;
    if (name === undefined) return id ?? DEFAULT_EXPERIMENT;
    const find = async (): Promise<string> => {
      const answer = z.object({ experiment: experimentId });
      const { experiment } = await this.rest.get('experiments/get-by-name', { experiment_name: name }, answer);
      if ((id ?? experiment.experiment_id) === experiment.experiment_id) return experiment.experiment_id;
      throw new Error('MLFLOW_EXPERIMENT_NAME and MLFLOW_EXPERIMENT_ID name different experiments. Unset one.');
    };
    const create = async (): Promise<string> =>
      (await this.rest.post('experiments/create', { name }, experimentId)).experiment_id;
    // The server and its parties may all find it missing at once.
    return find().catch(on('RESOURCE_DOES_NOT_EXIST', () => create().catch(on('RESOURCE_ALREADY_EXISTS', find))));
  }

  #artifactsOf(remote: RemoteRun): Artifacts | undefined {
    const { artifact_uri: uri } = remote.found.info;
    const url = proxyUrlOf(uri, this.rest.url);
    if (url !== undefined) return new Artifacts(remote, url);
    // The rest of a store's address can hold a password.
    const store = URL.canParse(uri) ? quote(`${new URL(uri).protocol}//${new URL(uri).host}`) : 'a folder';
    this.#sayOnce(
      'warn',
      `${this.label} gets the measures but no files: the experiment keeps its artifacts in ${store}, and Entente uploads only through the tracking server. Start that with --artifacts-destination, and name a new experiment.`,
    );
    return undefined;
  }

  #sayOnce(level: 'info' | 'warn', message: string): void {
    if (!this.#said.has(message)) this.log[level](message);
    this.#said.add(message);
  }
}

function tagsOf({ id, description, party }: TrackedRun, parentId: string | undefined): Pair[] {
  const tags = {
    [ID_TAG]: keyFor(id),
    'entente.version': VERSION,
    'entente.party': party,
    'mlflow.note.content': description,
    'mlflow.parentRunId': parentId,
  };
  return Object.entries(tags).flatMap(([key, value]) => (value ? [tagFor(key, value)] : []));
}

function on<T>(errorCode: string, recover: () => Promise<T>): (error: unknown) => Promise<T> {
  return (error) => {
    if (error instanceof Refusal && error.errorCode === errorCode) return recover();
    throw error;
  };
}
