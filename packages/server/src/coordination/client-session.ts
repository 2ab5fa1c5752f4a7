import {
  bytesOf,
  EntenteError,
  NO_EXTRA_DATA,
  quote,
  SerialQueue,
  type ErrorCode,
  type ExtraData,
  type ModelMeta,
  type Tensor,
  type Tensors,
} from '#core';
import { encodeExtra, encodeIndex, encodeMeta, Link, PROTOCOL, type Receiver, type secure, type wire } from '#protocol';
import type { SessionCall } from '../listener/listener.js';

type Incoming = NonNullable<wire.SessionRequest['message']>;
type Outgoing = NonNullable<wire.SessionResponse['message']>;

const HELLO_TIMEOUT_MS = 30_000;

/** A task, before it is put on a particular stream. */
export interface Assignment {
  readonly stage: NonNullable<wire.Task['stage']>;
  readonly meta?: ModelMeta | undefined;
  readonly weights?: Tensors | undefined;
  readonly optimizerState?: Tensors | undefined;
  readonly configuration?: number | undefined;
  readonly extra?: ExtraData | undefined;
  readonly masking?: secure.Masking;
}

/** Which task an assignment is on a stream. */
export interface Posting {
  readonly id: string;
  /** The party's unfinished tasks, which this one queues behind. */
  readonly follows: readonly string[];
  readonly chunkBytes: number;
}

/** What a session reports, in the protocol's order. A handler refuses the party by throwing an `EntenteError`. */
export interface SessionHandlers {
  greeted(session: Session): Omit<wire.Offer, 'protocol'>;
  awaitsApproval(session: Session): void;
  applied(session: Session, join: wire.Join): void;
  assigned(session: Session, posting: Pick<Posting, 'id' | 'follows'>, stage: Assignment['stage']['$case']): void;
  answered(session: Session, result: wire.Result): Receiver | undefined;
  failed(session: Session, failure: wire.Failure): void;
  /** `refusal` is set if the server ended it. */
  closed(session: Session, refusal: EntenteError | undefined, cause: unknown): void;
}

/** One party's stream, from its Hello to the end. */
export class Session {
  /** Empty until the party has said hello. */
  party = '';
  stateId = '';
  readonly link: Link<Incoming, Outgoing>;
  #phase: 'new' | 'offered' | 'applied' = 'new';
  #metaSent: ModelMeta | undefined;
  /** Weak, so that an idle party does not keep an old model in memory. */
  #weightsSent: WeakRef<Tensors> | undefined;
  /** The tasks that are still worth sending, and the one that was sent last. */
  #wanted = new Set<string>();
  #onTheWay = '';
  readonly #sending = new SerialQueue({ haltOnError: true });
  readonly #helloTimer: NodeJS.Timeout;

  constructor(
    call: SessionCall,
    private readonly certified: string | undefined,
    private readonly handlers: SessionHandlers,
  ) {
    this.link = new Link(call, {
      message: (message) => this.#receive(message),
      closed: (cause) => {
        clearTimeout(this.#helloTimer);
        const refusal = cause instanceof EntenteError ? cause : undefined;
        if (refusal) {
          const value = { code: refusal.code, text: refusal.message };
          call.write({ message: { $case: 'refusal', value }, more: false, payload: new Uint8Array() });
        }
        call.end();
        handlers.closed(this, refusal, cause);
      },
    });
    this.#helloTimer = setTimeout(() => this.link.close(), HELLO_TIMEOUT_MS);
  }

  /** Tells the party why, and ends the stream. */
  refuse(code: ErrorCode, text: string): void {
    this.link.close(new EntenteError(code, text));
  }

  end(end: wire.End): void {
    this.link.post({ $case: 'end', value: end });
    this.link.close();
  }

  cancel(taskId: string): void {
    this.#keepOnly([...this.#wanted].filter((id) => id !== taskId));
    this.link.post({ $case: 'cancel', value: { taskId } });
  }

  /** Sends a task after those that it follows. */
  assign(posting: Posting, assignment: Assignment): Promise<void> {
    this.#keepOnly([...posting.follows, posting.id]);
    return this.#sending.run(() => (this.#wanted.has(posting.id) ? this.#send(posting, assignment) : undefined));
  }

  #keepOnly(tasks: readonly string[]): void {
    this.#wanted = new Set(tasks);
    if (!this.#wanted.has(this.#onTheWay)) this.link.stopSending();
  }

  /** Leaves out the net and the weights if this stream has already carried them. */
  async #send({ id, follows, chunkBytes }: Posting, assignment: Assignment): Promise<void> {
    const {
      stage,
      masking,
      configuration,
      meta,
      weights,
      optimizerState = new Map<string, Tensor>(),
      extra = NO_EXTRA_DATA,
    } = assignment;
    const sameWeights = weights !== undefined && weights === this.#weightsSent?.deref();
    const newWeights = sameWeights ? undefined : weights;
    const task: wire.Task = {
      id,
      stage,
      masking,
      configuration,
      follows: [...follows],
      sameWeights,
      meta: meta && meta !== this.#metaSent ? encodeMeta(meta) : undefined,
      weights: newWeights ? encodeIndex(newWeights) : [],
      optimizerState: encodeIndex(optimizerState),
      extra: encodeExtra(extra),
    };
    this.#onTheWay = id;
    this.handlers.assigned(this, { id, follows }, stage.$case);
    this.#metaSent = meta ?? this.#metaSent;
    if (newWeights) this.#weightsSent = undefined;
    const parts = [...(newWeights?.values() ?? []), ...optimizerState.values(), ...extra.tensors.values()].map(bytesOf);
    const whole = await this.link.send({ $case: 'task', value: task }, parts, chunkBytes);
    if (whole && newWeights) this.#weightsSent = new WeakRef(newWeights);
  }

  #receive(message: Incoming): Receiver | undefined {
    if (message.$case === 'result' && this.#phase === 'applied') return this.handlers.answered(this, message.value);
    if (message.$case === 'hello' && this.#phase === 'new') this.#greet(message.value);
    else if (message.$case === 'failure' && this.#phase !== 'new') this.handlers.failed(this, message.value);
    else if (message.$case === 'awaitingApproval' && this.#phase === 'offered') this.handlers.awaitsApproval(this);
    else if (message.$case === 'join' && this.#phase === 'offered') {
      this.#phase = 'applied';
      this.handlers.applied(this, message.value);
    } else throw new EntenteError('protocol', `Its ${message.$case} message came out of turn.`);
    return undefined;
  }

  #greet(hello: wire.Hello): void {
    clearTimeout(this.#helloTimer);
    this.party = this.certified ?? hello.party;
    this.stateId = hello.stateId;
    if (hello.party !== this.party) {
      const message = `Its certificate names ${quote(this.party)}, but it calls itself ${quote(hello.party)}. Use that party's own invite and state folder.`;
      throw new EntenteError('identity', message);
    }
    const protocol = Math.min(PROTOCOL.newest, hello.newestProtocol);
    if (protocol < Math.max(PROTOCOL.oldest, hello.oldestProtocol)) {
      const older = hello.newestProtocol < PROTOCOL.oldest ? 'party' : 'server';
      const message = `The party (Entente ${quote(hello.ententeVersion)}) speaks protocol ${hello.oldestProtocol} to ${hello.newestProtocol}, and the server ${PROTOCOL.oldest} to ${PROTOCOL.newest}. Upgrade Entente at the ${older}.`;
      throw new EntenteError('version', message);
    }
    const offer = this.handlers.greeted(this);
    this.#phase = 'offered';
    this.link.post({ $case: 'offer', value: { ...offer, protocol } });
    this.link.beatEvery(offer.heartbeatSeconds);
  }
}
