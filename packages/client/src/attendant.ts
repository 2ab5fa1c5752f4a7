import { setTimeout } from 'node:timers/promises';
import { backoffMs, counted, EntenteError, messageOf, type ErrorCode } from '#core';
import { wire } from '#protocol';
import type { ClientResult } from './client.js';
import type { Dialer } from './dialer/dialer.js';
import type { RunState } from './state/run-state.js';
import { Visit, type Parting } from './visit.js';
import { Desk } from './work/desk.js';
import type { Party } from './work/party.js';

const BACKOFF = { firstMs: 100, longestMs: 5000, factor: 1.4 };
/** Each refusal is logged at both ends, and may cost a reading of the data. */
const REFUSED_PAUSE_MS = 60_000;
const CONNECT_TIMEOUT_SECONDS = 3600;
/** A party that holds the final model tries only this long to hear the server say so, since it has probably gone. */
const LAST_WORD_SECONDS = 10;

/** Trying the same job again cannot mend these. Anything else, such as a file that was being replaced, may pass. */
const ABOUT_THE_JOB: readonly ErrorCode[] = ['job', 'model', 'plugin', 'policy', 'version'];

function codeOf(error: unknown): ErrorCode {
  return error instanceof EntenteError ? error.code : 'failed';
}

function mayRecur(parting: Parting): boolean {
  return parting.type === 'refused' || (parting.type === 'declined' && !ABOUT_THE_JOB.includes(codeOf(parting.error)));
}

/** Keeps a party connected, and decides what the end of each connection means. */
export class Attendant {
  readonly #desk: Desk;
  #pauses = 0;
  #unreachableSince: number | undefined;
  #declinedOffer: string | undefined;
  #lastNotice = '';

  constructor(
    private readonly party: Party,
    private readonly dialer: Dialer,
  ) {
    this.#desk = new Desk(party);
  }

  async attend(): Promise<ClientResult> {
    const { signal } = this.party.options;
    const latest = await this.party.state.latestRun();
    if (latest?.record?.phase === 'ended') {
      this.party.log.info(
        `This party's last run is complete, and its models are in ${latest.path}. Looking for a next job.`,
        { event: 'idle' },
      );
    }
    try {
      while (!signal?.aborted) {
        const parting = await this.#visit(signal ?? new AbortController().signal);
        const result = signal?.aborted ? undefined : await this.#conclude(parting);
        if (result) return result;
        // Jitter keeps many parties from returning at once. It has no bearing on any result.
        const backOff = backoffMs(++this.#pauses, BACKOFF);
        const pause = (mayRecur(parting) ? REFUSED_PAUSE_MS : backOff) * (0.5 + Math.random() / 2);
        await setTimeout(pause, undefined, { signal }).catch(() => undefined);
      }
      throw new EntenteError('stopped', 'The party was told to stop. Run the same command again to rejoin.');
    } finally {
      await this.#desk.clear();
    }
  }

  async #visit(signal: AbortSignal): Promise<Parting> {
    let visit: Visit;
    try {
      visit = new Visit(await this.dialer.dial(signal), this.party, this.#desk, this.#declinedOffer);
    } catch (error) {
      return { type: 'lost', error, offered: false };
    }
    this.party.audit.signWith(this.dialer.credentials?.());
    const leave = (): void => visit.leave();
    if (signal.aborted) leave();
    signal.addEventListener('abort', leave);
    return visit.parted.finally(() => signal.removeEventListener('abort', leave));
  }

  /** Returns the result, throws the failure, or returns nothing to try again. */
  async #conclude(parting: Parting): Promise<ClientResult | undefined> {
    if (parting.type !== 'lost' || parting.offered) this.#unreachableSince = undefined;
    switch (parting.type) {
      case 'lost':
        return this.#lost(parting);
      case 'ended':
        return this.#ended(parting.end);
      case 'refused':
        // Staying up would not mend these.
        if (['identity', 'version'].includes(parting.error.code)) throw parting.error;
        return this.#sitOut(parting.error);
      case 'declined':
        // A full disk needs the staff, and whatever supervises this process should show that.
        if (codeOf(parting.error) === 'disk') throw parting.error;
        if (ABOUT_THE_JOB.includes(codeOf(parting.error))) this.#declinedOffer = parting.offer;
        return this.#sitOut(parting.error);
      case 'skipped':
        return undefined;
    }
  }

  async #lost({ error, offered }: Extract<Parting, { type: 'lost' }>): Promise<ClientResult | undefined> {
    const { follow, connectTimeout = follow ? Infinity : CONNECT_TIMEOUT_SECONDS } = this.party.options;
    const cause = error === undefined ? undefined : this.dialer.explain(error);
    if (cause && cause.code !== 'network') throw cause;
    const why = cause ? `: ${cause.message.replace(/\.$/, '')}` : '';
    if (offered) [this.#pauses, this.#lastNotice] = [0, ''];
    this.#notify(
      offered ? 'warn' : 'info',
      `${offered ? 'Lost' : 'Waiting for'} the server at ${this.dialer.address}${why}.`,
    );

    const seconds = (performance.now() - (this.#unreachableSince ??= performance.now())) / 1000;
    if (!follow && seconds >= Math.min(LAST_WORD_SECONDS, connectTimeout)) {
      const run = await this.#run();
      if (run?.record?.phase === 'delivered') return this.#complete(run);
    }
    if (seconds < connectTimeout) return undefined;
    const message = `Gave up on the server at ${this.dialer.address} after ${counted(connectTimeout, 'second')}${why}. Check that it runs and can be reached, and run the same command again.`;
    throw new EntenteError('network', message);
  }

  async #ended({ outcome, reason }: wire.End): Promise<ClientResult | undefined> {
    if (outcome !== wire.Outcome.OUTCOME_COMPLETED) {
      const stopped = outcome === wire.Outcome.OUTCOME_STOPPED;
      return this.#sitOut(
        new EntenteError(
          stopped ? 'stopped' : 'failed',
          `The run ${stopped ? 'stopped' : 'failed'} at the server: ${reason}`,
        ),
      );
    }
    const result = await this.#complete(await this.#run());
    if (!this.party.options.follow) return result;
    this.#pauses = 0;
    this.#notify(
      'info',
      `The run completed${result.models ? `; its models are in ${result.models}` : ''}. Waiting for the next job.`,
    );
    return undefined;
  }

  /** The run in hand or, before this process has been offered one, the one that it was killed in. */
  async #run(): Promise<RunState | undefined> {
    const inHand = this.#desk.engagement?.terms.run;
    if (inHand) return inHand;
    const latest = await this.party.state.latestRun();
    return latest?.record?.phase === 'delivered' ? latest : undefined;
  }

  async #complete(run: RunState | undefined): Promise<ClientResult> {
    const summary = this.#desk.engagement?.summary ?? {};
    await this.#desk.clear();
    await this.party.tracking.complete(run?.path);
    const party = this.party.name;
    if (!run?.record || run.record.phase === 'working') return { party, summary, models: undefined };
    await run.note({ ...run.record, phase: 'ended' });
    return { party, summary, models: run.path };
  }

  /** Ends the party's part in this job. One that follows stays up for the next. */
  async #sitOut(error: unknown): Promise<undefined> {
    if (!this.party.options.follow) throw error;
    await this.#desk.clear();
    await this.party.tracking.fail(error);
    this.#notify('warn', `${messageOf(error)}\nWaiting for the next job.`);
    return undefined;
  }

  /** Says a thing once, however often it is tried. */
  #notify(level: 'info' | 'warn', message: string): void {
    if (message !== this.#lastNotice) this.party.log[level](message);
    this.#lastNotice = message;
  }
}
