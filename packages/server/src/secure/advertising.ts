import { randomUUID, X509Certificate } from 'node:crypto';
import { byCodePoint, EntenteError, listOf, type CommonJob, type Logger } from '#core';
import { isCurrent, SECRET_BYTES, type secure } from '#protocol';
import { Dispatcher, type Answer, type TaskForEach } from '../coordination/dispatcher.js';
import { QuorumError } from '../coordination/faults.js';
import { Roster } from '../coordination/roster.js';

const LONGEST_ADVERT_BYTES = 8192;
/** Far more than crashes could need. It keeps a party that lies from sending the count past what a message holds. */
const MOST_TAKES = 1_000_000;
/** Honest parties settle on a take in four askings at most, unless they keep coming and going. */
const MOST_ASKINGS = 20;

/** What one party says in the clear. */
export type Contributor<Output = unknown> = Pick<Answer<Output>, 'output' | 'ownMeasures' | 'seconds'>;

type Advertised = secure.Advertised & Contributor;

/** What a secure sum needs of its server. */
export interface SumParts {
  readonly job: CommonJob;
  readonly roster: Roster;
  readonly dispatcher: Dispatcher;
  /** The fingerprints of the keys that are void. The listener fills this in, and without TLS there are none. */
  readonly revocations: { current: () => readonly string[] };
  readonly log: Logger;
}

/** The keys for one attempt. */
interface Adverts {
  readonly id: string;
  /** In name order. */
  readonly advertised: ReadonlyMap<string, Advertised>;
  readonly take: number;
  /** Whether the sum must be over exactly these parties. */
  readonly bound: boolean;
}

/**
 * The first stage of each attempt at one sum. A sum that may have been unmasked before is repeated with the same parties
 * and results if that can be done. If not it is retaken, and each party then changes its result in secret.
 */
export class Advertising {
  readonly #work = randomUUID();
  readonly #left = new Set<string>();
  #take = 0;
  #attempts = 0;

  constructor(
    private readonly context: SumParts,
    private question: TaskForEach,
  ) {}

  /** Leaves these parties out of later attempts, if there are any and the quorum allows it. */
  doWithout(left: readonly string[]): boolean {
    const [parties, reserves] = [this.question.parties, this.question.reserves].map((names) =>
      names.filter((party) => !left.includes(party)),
    ) as [string[], string[]];
    if (left.length === 0 || parties.length + reserves.length < Math.max(2, this.question.quorum)) return false;
    this.question = { ...this.question, parties, reserves };
    for (const party of left) this.#left.add(party);
    return true;
  }

  async next(): Promise<Adverts> {
    this.#attempts++;
    let { id, answers } = await this.#ask(this.question);
    let askedAgain = false;
    for (let askings = 1; askings <= MOST_ASKINGS; askings++) {
      const all = [...answers.values()];
      const take = Math.max(this.#take, ...all.map((answer) => answer.take));
      if (take > this.#take) {
        this.#take = take;
        ({ id, answers } = await this.#ask(this.question));
        continue;
      }
      const lists = all.filter((answer) => answer.take === take && answer.survivors.length > 0);
      if (lists.length === 0) return { id, advertised: answers, take, bound: false };

      const { survivors } = lists[0]!;
      const absent = survivors.filter((party) => !answers.has(party));
      let obstacle = this.#obstacle(survivors, lists, answers);
      if (obstacle === undefined && absent.length === 0) {
        const advertised = new Map([...answers].filter(([party]) => survivors.includes(party)));
        return { id, advertised, take, bound: true };
      }
      if (obstacle === undefined && !askedAgain) {
        askedAgain = true;
        const again = await this.#askFor(survivors, lists);
        if (again) ({ id, answers } = again);
        if (again) continue;
      }
      obstacle ??= `it lacks ${listOf(absent)}`;
      this.#retake(all, obstacle);
      ({ id, answers } = await this.#ask(this.question));
    }
    const message = `${this.question.label}: the parties keep changing their account of its earlier sums. Run the same command again.`;
    throw new EntenteError('protocol', message);
  }

  /** What rules a true repeat out, however long the server waits. */
  #obstacle(
    survivors: readonly string[],
    lists: readonly Advertised[],
    answers: ReadonlyMap<string, Advertised>,
  ): string | undefined {
    if (lists.some((other) => other.survivors.join() !== survivors.join())) return 'the parties hold different lists';
    const gone = survivors.filter((party) => !this.context.roster.parties.includes(party));
    if (gone.length > 0) return `the roster lacks ${listOf(gone)}`;
    const left = survivors.filter((party) => this.#left.has(party));
    if (left.length > 0) return `it lacks ${listOf(left)}`;
    const changed = survivors.filter((party) => answers.get(party)?.changed);
    return changed.length > 0 ? `the result differs at ${listOf(changed)}` : undefined;
  }

  /** Undefined if they do not all come. After a backup every later sum depends on this one, which is worth a wait. */
  async #askFor(
    parties: readonly string[],
    lists: readonly Advertised[],
  ): Promise<{ id: string; answers: Map<string, Advertised> } | undefined> {
    const { label, timeout, grace, patience } = this.question;
    const wait = lists.some(({ ahead }) => ahead) ? timeout : grace;
    return this.#ask({
      ...this.question,
      label: `${label}, which gives the same result again only with the same parties,`,
      parties,
      reserves: [],
      quorum: parties.length,
      patience: Math.min(patience, wait),
    }).catch((error: unknown) => {
      if (error instanceof QuorumError) return undefined;
      throw error;
    });
  }

  #retake(answers: readonly Advertised[], obstacle: string): void {
    const { label } = this.question;
    if (!answers.every(({ retakes }) => retakes)) throw new BoundSumError(label, obstacle);
    this.#take++;
    const message = `${label} cannot be repeated as it was summed before, because ${obstacle}. It is taken anew, so the result will differ from an unbroken run's.`;
    this.context.log.warn(message, { event: 'retaken' });
  }

  async #ask(question: TaskForEach): Promise<{ id: string; answers: Map<string, Advertised> }> {
    const mostParties = question.parties.length + question.reserves.length;
    const masking = { attempt: randomUUID(), work: this.#work, mostParties, take: this.#take };
    // Parsing certificates is slow, and the peers check them anyway. So it is done only to find who spoilt an attempt.
    const check = (party: string, answer: Answer): string | undefined =>
      faultOf(party, answer) ?? (this.#attempts > 1 ? certificateFault(advertisedIn(answer).advert!) : undefined);
    const answers = await this.context.dispatcher.ask(
      { ...question, expects: [], assign: (party) => ({ ...question.assign(party), masking }), check },
      (all) => new Map([...all].map(([party, answer]) => [party, advertisedIn(answer)])),
    );
    return { id: masking.attempt, answers };
  }
}

function advertisedIn({ secure: keys, output, ownMeasures, seconds }: Answer): Advertised {
  return { ...(keys!.value as secure.Advertised), output, ownMeasures, seconds };
}

function faultOf(party: string, { secure: keys }: Answer): string | undefined {
  if (keys?.$case !== 'advertised' || keys.value.advert?.party !== party) return 'it sent no keys of its own';
  const { advert, survivors, measureNames, take } = keys.value;
  const sound =
    [advert.shareKey, advert.maskKey].every(({ length }) => length === SECRET_BYTES) &&
    advert.certificate.length + advert.signature.length + measureNames.join().length <= LONGEST_ADVERT_BYTES &&
    take < MOST_TAKES &&
    (survivors.length === 0 || (survivors.length > 1 && survivors.includes(party))) &&
    survivors.every((name, i) => i === 0 || byCodePoint(survivors[i - 1]!, name) < 0);
  return sound ? undefined : 'its keys are malformed';
}

function certificateFault({ certificate }: secure.Advert): string | undefined {
  try {
    if (certificate.length === 0 || isCurrent(new X509Certificate(certificate))) return undefined;
    return 'it has not renewed its certificate (restart its client)';
  } catch {
    return 'its certificate is malformed';
  }
}

/** A sum that must be exact, and cannot be repeated as it was. */
export class BoundSumError extends EntenteError {
  constructor(label: string, obstacle: string) {
    super(
      'stopped',
      `${label} may already have been summed, and a second sum would show how the two differ. So it can be repeated only with the same parties and results, but ${obstacle}. ` +
        'Mend that and run the same command again, or name a new --out.',
    );
  }
}
