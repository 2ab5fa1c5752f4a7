import { setImmediate, setTimeout as delay } from 'node:timers/promises';
import {
  blamingRelease,
  bytesOf,
  EntenteError,
  isErrorCode,
  isPlausibleState,
  printable,
  SerialQueue,
  specsOf,
  VERSION,
  type ErrorCode,
  type ModelMeta,
  type Tensors,
  type TensorSpec,
} from '#core';
import { DataRefusal } from '#data';
import {
  decodeExtra,
  decodeMeta,
  decodeSpecs,
  encodeDescription,
  encodeIndex,
  filler,
  Link,
  NO_BYTES,
  present,
  PROTOCOL,
  type Receiver,
  type wire,
} from '#protocol';
import type { SessionCall } from './dialer/dialer.js';
import { checkSize } from './policy.js';
import { spaceFor } from './recycling.js';
import { offerKey, type Desk } from './work/desk.js';
import type { Party } from './work/party.js';
import type { Work } from './work/reply.js';
import { SitOut } from './work/sit-out.js';

type Incoming = NonNullable<wire.SessionResponse['message']>;
type Outgoing = NonNullable<wire.SessionRequest['message']>;

/** Until the server's offer gives its own interval. */
const FIRST_HEARTBEAT_SECONDS = 5;
/** How long the stream gets to carry the last words. */
const FAREWELL_MS = 2000;
/** Training slows an upload down, so a queued task gives the result before it this long to leave. */
const HEAD_START_MS = 50;

/** Errors of these kinds speak only of the job. Any other may quote a cell or a path, and stays at the party. */
const TELLABLE: readonly ErrorCode[] = [
  'job',
  'model',
  'plugin',
  'policy',
  'version',
  'protocol',
  'diverged',
  'stopped',
];

/** How one connection ended. */
export type Parting =
  | { readonly type: 'ended'; readonly end: wire.End }
  /** The server will not have the party. */
  | { readonly type: 'refused'; readonly error: EntenteError }
  /** The party cannot do this job. */
  | { readonly type: 'declined'; readonly error: unknown; readonly offer: string | undefined }
  | { readonly type: 'lost'; readonly error: unknown; readonly offered: boolean }
  /** The server still offers the job that the party has declined. */
  | { readonly type: 'skipped' };

/** One connection to the server, from Hello to the end of its stream. */
export class Visit {
  readonly parted: Promise<Parting>;
  readonly #link: Link<Incoming, Outgoing>;
  #parting: Parting | undefined;
  #offer: wire.Offer | undefined;
  #joined = false;
  #meta: ModelMeta | undefined;
  #weights: Tensors | undefined;
  /** The task whose result was sent last. */
  #onTheWay = '';
  readonly #sending = new SerialQueue({ haltOnError: true });

  constructor(
    private readonly call: SessionCall,
    private readonly party: Party,
    private readonly desk: Desk,
    private readonly declinedOffer: string | undefined,
  ) {
    let resolve: (parting: Parting) => void;
    this.parted = new Promise((settle) => (resolve = settle));
    this.#link = new Link(call, {
      message: (message) => this.#receive(message),
      closed: (error) => {
        const parting = this.#parting ?? { type: 'lost', error, offered: this.#offer !== undefined };
        void farewell(call, parting.type === 'lost' ? 0 : FAREWELL_MS).then(() => resolve(parting));
      },
    });
    this.#link.beatEvery(FIRST_HEARTBEAT_SECONDS);
    this.#link.post({
      $case: 'hello',
      value: {
        oldestProtocol: PROTOCOL.oldest,
        newestProtocol: PROTOCOL.newest,
        ententeVersion: VERSION,
        party: party.name,
        stateId: party.state.id,
      },
    });
  }

  /** Hangs up without a word. */
  leave(): void {
    this.#link.close();
  }

  #receive(message: Incoming): Receiver | undefined {
    try {
      if (message.$case === 'task') return this.#receiveTask(message.value);
      this.#obey(message);
    } catch (error) {
      this.#decline(error);
    }
    return undefined;
  }

  #obey({ $case: kind, value }: Exclude<Incoming, { $case: 'task' }>): void {
    if (kind === 'offer') this.#join(value).catch((error: unknown) => this.#decline(error));
    else if (kind === 'end') this.#part({ type: 'ended', end: value });
    else if (kind === 'rejection')
      this.party.log.warn(`The server did not count this party's result: ${printable(value.text)}.`, {
        event: 'rejected',
      });
    else if (kind === 'refusal') {
      this.party.log.debug(`The server refused this party: ${value.text}`, { event: 'refused' });
      const code = isErrorCode(value.code) ? value.code : 'failed';
      this.#part({
        type: 'refused',
        error: new EntenteError(code, `The server refused ${this.party.name}: ${value.text}`),
      });
    } else if (this.desk.isCurrent(value.taskId)) {
      this.party.log.info('The server has gone on without this result.');
      this.desk.cancel([value.taskId]);
      this.#stopUnwanted();
    }
  }

  async #join(offer: wire.Offer): Promise<void> {
    if (this.#offer) throw new EntenteError('protocol', 'The server made a second offer on one connection.');
    this.#offer = offer;
    if (offerKey(offer) === this.declinedOffer) {
      this.#part({ type: 'skipped' });
      return;
    }
    if (offer.protocol < PROTOCOL.oldest || offer.protocol > PROTOCOL.newest) {
      throw new EntenteError(
        'version',
        `The server speaks protocol ${offer.protocol}, and this party does not. Upgrade the older one.`,
      );
    }
    if (offer.heartbeatSeconds > 0) this.#link.beatEvery(offer.heartbeatSeconds);
    const { engagement, waiting } = this.desk.accept(offer);
    const waits = await Promise.race([engagement, waiting.then(() => 'waits')]).catch(() => undefined);
    if (waits === 'waits') this.#link.post({ $case: 'awaitingApproval', value: {} });
    const { terms } = await engagement.catch((error: unknown) => {
      throw blamingRelease(error, 'The job', offer.ententeVersion);
    });
    if (this.#link.closed) return;
    this.#joined = true;
    const description = encodeDescription(terms.source.description);
    this.#link.post({
      $case: 'join',
      value: {
        description,
        validates: terms.validates,
        sharesMeasures: terms.sharesMeasures,
      },
    });
    this.party.log.info(`Connected as ${this.party.name}, for the job ${terms.jobDigest}.`, {
      event: 'connected',
      run: offer.runId,
      job: terms.jobDigest,
    });
  }

  #receiveTask(task: wire.Task): Receiver {
    if (!this.#joined) throw new EntenteError('protocol', 'The server sent a task before the party had joined.');
    const stage = present(task.stage, 'stage that this party knows');
    if (task.meta) this.#meta = decodeMeta(task.meta);
    const sent = this.#allocate(
      decodeSpecs(task.weights),
      task.weights.length > 0 ? this.#retireWeights(task) : undefined,
    );
    const weights = task.sameWeights ? present(this.#weights, 'weights') : sent;
    const { specs, values } = decodeExtra(task.extra);
    const extra = { tensors: this.#allocate(specs), values };
    const optimizerState = this.#allocateState(decodeSpecs(task.optimizerState), weights);
    const targets = [...sent.values(), ...optimizerState.values(), ...extra.tensors.values()].map(bytesOf);
    return {
      byteLength: targets.reduce((sum, bytes) => sum + bytes.length, 0),
      write: filler(targets),
      finish: () => {
        if (weights.size > 0) this.#weights = weights;
        const { masking, configuration } = task;
        void this.#answer(task, { stage, masking, configuration, meta: this.#meta, weights, optimizerState, extra });
      },
      abandon: (reason) => {
        if (reason === 'wrong-size')
          this.#decline(new EntenteError('protocol', "A task's bytes do not match its shapes."));
      },
    };
  }

  /** Forgets the last model, and returns it if nothing is at work on it. */
  #retireWeights({ follows }: wire.Task): Tensors | undefined {
    const spent = this.desk.isIdle ? this.#weights : undefined;
    this.#weights = undefined;
    if (follows.length > 0) return undefined;
    this.#link.stopSending();
    return spent;
  }

  #allocateState(specs: readonly TensorSpec[], weights: Tensors): Tensors {
    if (specs.length > 0 && !isPlausibleState(specs, specsOf(weights))) {
      throw new EntenteError('protocol', "The server's optimizer state is far larger than its model.");
    }
    return new Map(specs.map((spec) => [spec.name, spaceFor(spec, undefined)]));
  }

  #allocate(specs: readonly TensorSpec[], spent?: Tensors): Tensors {
    checkSize(this.party.policy, specs);
    return new Map(specs.map((spec) => [spec.name, spaceFor(spec, spent?.get(spec.name))]));
  }

  async #answer({ id: taskId, follows }: wire.Task, work: Work): Promise<void> {
    try {
      const reply = this.desk.perform({ id: taskId, follows, pause: () => this.#letResultLeave() }, work);
      this.#stopUnwanted();
      const { tensors = new Map(), details, ownMeasures = {}, seconds } = await reply;
      const result = { taskId, details, ownMeasures, seconds, tensors: encodeIndex(tensors) };
      // A new transfer would end the one before it.
      await this.#sending.run(async () => {
        if (!this.desk.isCurrent(taskId)) return;
        this.#onTheWay = taskId;
        await this.#link.send({ $case: 'result', value: result }, [...tensors.values()].map(bytesOf));
      });
    } catch (error) {
      if (!this.desk.isCurrent(taskId)) return;
      if (error instanceof SitOut) this.#report(error, taskId);
      else this.#decline(error, taskId);
    }
  }

  #stopUnwanted(): void {
    if (!this.desk.isCurrent(this.#onTheWay)) this.#link.stopSending();
  }

  async #letResultLeave(): Promise<void> {
    await setImmediate();
    const heartbeat = { message: undefined, more: false, payload: NO_BYTES };
    const written = this.#sending
      .settled()
      .then(() => this.#link.closed || new Promise((resolve) => this.call.write(heartbeat, resolve)));
    await Promise.race([written, delay(HEAD_START_MS)]);
  }

  #decline(error: unknown, taskId = ''): void {
    if (this.#link.closed) return;
    this.#report(error, taskId);
    this.#part({ type: 'declined', error, offer: this.#offer && offerKey(this.#offer) });
  }

  #report(error: unknown, taskId: string): void {
    const code = error instanceof EntenteError ? error.code : 'failed';
    const stays = error instanceof SitOut;
    const cause = DataRefusal.behind(error)?.told ?? (code === 'data' ? 'its data cannot be used' : 'it met an error');
    const text =
      error instanceof EntenteError && (stays || TELLABLE.includes(code))
        ? error.message
        : `${cause}. The details stay in the party's own log.`;
    this.party.log.debug(`The party cannot go on: ${text}`, { event: 'declined', run: this.#offer?.runId });
    this.#link.post({ $case: 'failure', value: { taskId, code, text, stays } });
  }

  #part(parting: Parting): void {
    this.#parting ??= parting;
    this.#link.close();
  }
}

/** Ends the stream, and waits at most `patience` milliseconds for the server to end its side. */
function farewell(call: SessionCall, patience: number): Promise<void> {
  return new Promise((resolve) => {
    const hangUp = (): void => {
      clearTimeout(timer);
      call.cancel();
      resolve();
    };
    const timer = setTimeout(hangUp, patience);
    call.once('status', hangUp).end();
  });
}
