import {
  EntenteError,
  messageOf,
  printable,
  quote,
  type DataDescription,
  type DataSchema,
  type ErrorCode,
  type Logger,
} from '#core';
import type { Agreement } from '#data';
import { decodeDescription, present, type wire } from '#protocol';
import { Activity, type Obstacle } from '../activity.js';
import type { SessionCall } from '../listener/listener.js';
import { Admission } from './admission.js';
import { Session, type SessionHandlers } from './client-session.js';
import type { Dispatcher } from './dispatcher.js';

/** Streams that one certificate may hold open before any of them has said hello. */
const MOST_SILENT_STREAMS = 4;
const LONGEST_FAILURE = 2000;

type Habits = Omit<wire.Join, 'description'>;

export interface LobbyOptions {
  readonly roster: readonly string[];
  readonly agreement: Agreement;
  /** Set when the run resumes. */
  readonly schema: DataSchema | undefined;
  readonly offer: () => Omit<wire.Offer, 'protocol'>;
  readonly dispatcher: Dispatcher;
  readonly log: Logger;
}

/** Lets parties in and out: one session for each name on the roster, admitted once its data fits. */
export class Lobby {
  readonly activity = new Activity();
  readonly #options: LobbyOptions;
  readonly #roster: ReadonlySet<string>;
  readonly #admission: Admission;
  readonly #sessions = new Map<string, Session>();
  /** Streams that have not said hello, with their certificates' names. */
  readonly #silent = new Map<Session, string | undefined>();
  readonly #habits = new Map<string, Habits>();
  readonly #obstacles = new Map<string, Obstacle>();
  #end: wire.End | undefined;

  constructor(options: LobbyOptions) {
    const { roster, agreement, schema } = options;
    this.#options = options;
    this.#roster = new Set(roster);
    this.#admission = new Admission(
      agreement,
      roster,
      { admit: (party) => this.#admit(party), refuse: (party, reason) => this.refuse(party, 'data', reason) },
      schema,
    );
  }

  accept(call: SessionCall, certified: string | undefined): void {
    const session = new Session(call, certified, this.#handlers);
    const others = certified === undefined ? [] : [...this.#silent].filter(([, name]) => name === certified);
    this.#silent.set(session, certified);
    if (others.length >= MOST_SILENT_STREAMS) others[0]![0].link.close();
    if (this.#end) session.end(this.#end);
  }

  refuse(party: string, code: ErrorCode, reason: string): void {
    for (const [session, name] of this.#silent) if (name === party) session.refuse(code, reason);
    this.#sessions.get(party)?.refuse(code, reason);
  }

  /** Tells every party, and any that still comes, how the run ended. */
  end(end: wire.End): void {
    this.#end = end;
    for (const session of [...this.#sessions.values(), ...this.#silent.keys()]) session.end(end);
  }

  fixSchema(schema: DataSchema): void {
    this.#admission.fix(schema);
  }

  /** Set for as long as the party is admitted. */
  descriptionOf(party: string): DataDescription | undefined {
    return this.#admission.descriptionOf(party);
  }

  /** As the party said when it last joined. */
  habitsOf(party: string): Habits {
    return this.#habits.get(party) ?? { validates: false, sharesMeasures: false };
  }

  /** Why a party that came has not joined, until it does. */
  obstacleOf(party: string): Obstacle | undefined {
    return this.#obstacles.get(party);
  }

  readonly #handlers: SessionHandlers = {
    greeted: (session) => {
      this.#seat(session);
      return this.#options.offer();
    },
    awaitsApproval: ({ party }) => {
      if (this.#obstacles.get(party)?.kind === 'awaiting_approval') return;
      this.#obstacles.set(party, { kind: 'awaiting_approval' });
      const message = `${party} waits for its own staff to approve this job, with \`entente approve\` or its policy.`;
      this.#options.log.warn(message, { event: 'awaiting_approval', party });
    },
    applied: ({ party }, { description, ...habits }) => {
      this.#obstacles.delete(party);
      this.#habits.set(party, habits);
      this.#admission.apply({ party, description: decodeDescription(present(description, 'description')) });
    },
    assigned: ({ party }, posting, stage) => this.activity.assigned(party, posting, stage),
    answered: (session, result) =>
      this.activity.timed(session.party, result.taskId, this.#options.dispatcher.receive(session, result)),
    failed: (session, { taskId, code, text, stays }) => {
      const { party } = session;
      const reason = printable(text.slice(0, LONGEST_FAILURE));
      if (stays) this.#options.dispatcher.reject(session, taskId, reason, code);
      else {
        this.#obstacles.set(party, { kind: 'declined', reason });
        this.#options.log.warn(`${party} cannot take part: ${reason}`, { event: 'declined', party });
      }
    },
    closed: (session, refusal, cause) => this.#unseat(session, refusal, cause),
  };

  #seat(session: Session): void {
    const { party } = session;
    if (!this.#roster.has(party)) {
      const advice = `Check the name, or ask the server's operator to add it to the job's parties.`;
      throw new EntenteError('policy', `${quote(party)} is not a party to this job. ${advice}`);
    }
    const earlier = this.#sessions.get(party);
    if (earlier && earlier.stateId !== session.stateId) {
      const message = `${party} is already connected from another state folder. Stop that client first; if its machine died, try again in a minute.`;
      throw new EntenteError('policy', message);
    }
    // The state folder's lock shows that the earlier stream is dead, though the network has not said so yet.
    earlier?.link.close();
    this.#silent.delete(session);
    this.#sessions.set(party, session);
    this.activity.connected(party, session.link);
  }

  #admit(party: string): void {
    const { dispatcher, log } = this.#options;
    if (this.#end) return;
    log.info(`${party} joined.`, { event: 'joined', party });
    this.activity.joined(party);
    dispatcher.join(this.#sessions.get(party)!);
  }

  #unseat(session: Session, refusal: EntenteError | undefined, cause: unknown): void {
    const { dispatcher, log } = this.#options;
    const { party } = session;
    this.#silent.delete(session);
    if (refusal) log.warn(`Refused ${quote(party)}: ${refusal.message}`, { event: 'refused', party });
    if (this.#sessions.get(party) !== session) return;
    this.#sessions.delete(party);
    if (refusal) this.#obstacles.set(party, { kind: 'refused', reason: refusal.message });
    this.activity.disconnected(party);
    if (!refusal && !this.#end && this.descriptionOf(party)) {
      log.warn(`${party} left${cause === undefined ? '' : ` (${messageOf(cause)})`}.`, { event: 'left', party });
    }
    dispatcher.leave(party);
    this.#admission.withdraw(party);
  }
}
