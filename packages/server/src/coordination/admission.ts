import { byCodePoint, type DataDescription, type DataSchema } from '#core';
import { schemaMismatch, type Agreement } from '#data';

/** How long two parties whose columns differ wait for a third to show which of them is the odd one. */
const DISPUTE_MS = 5000;

export interface Applicant {
  readonly party: string;
  readonly description: DataDescription;
}

export interface Verdicts {
  admit(party: string): void;
  /** The party may have been admitted before, when it was the only one. */
  refuse(party: string, reason: string): void;
}

/** Decides whose data fits. Until the schema is fixed there may be no authority, and then the majority is right. */
export class Admission {
  /** Applicants whose data fit each other. More than one camp is a dispute. */
  #camps: Applicant[][] = [];
  readonly #admitted = new Map<string, DataDescription>();
  #dispute: { timer: NodeJS.Timeout; overdue: boolean } | undefined;

  constructor(
    private readonly agreement: Agreement,
    private readonly roster: readonly string[],
    private readonly verdicts: Verdicts,
    private schema?: DataSchema,
  ) {}

  descriptionOf(party: string): DataDescription | undefined {
    return this.#admitted.get(party);
  }

  apply(applicant: Applicant): void {
    const { party, description } = applicant;
    const fault = this.schema ? schemaMismatch(description, this.schema) : this.agreement.mismatch(description);
    if (fault !== undefined) this.verdicts.refuse(party, fault);
    else if (this.schema) this.#admit(applicant);
    else {
      const camp = this.#camps.find(([first]) => this.agreement.mismatch(description, first) === undefined);
      if (camp) camp.push(applicant);
      else this.#camps.push([applicant]);
      this.#settle();
    }
  }

  withdraw(party: string): void {
    this.#admitted.delete(party);
    const camps = this.#camps.map((camp) => camp.filter((applicant) => applicant.party !== party));
    this.#camps = camps.filter((camp) => camp.length > 0);
    this.#settle();
  }

  /** From now on the schema is the authority, also over those who are already here. */
  fix(schema: DataSchema): void {
    const applicants = this.#camps.flat();
    this.schema = schema;
    this.#camps = [];
    this.#settle();
    for (const applicant of applicants) this.apply(applicant);
  }

  #settle(): void {
    const winner = this.#camps.length > 1 ? this.#judge() : this.#camps[0];
    if (!winner && this.#camps.length > 1) {
      this.#dispute ??= { overdue: false, timer: setTimeout(() => this.#endWaiting(), DISPUTE_MS).unref() };
      return;
    }
    clearTimeout(this.#dispute?.timer);
    this.#dispute = undefined;
    if (!winner) return;
    const losers = this.#camps.filter((camp) => camp !== winner).flat();
    this.#camps = [winner];
    for (const { party, description } of losers) {
      const reason = this.agreement.mismatch(description, winner[0]);
      this.verdicts.refuse(
        party,
        reason ?? "Its data does not fit the other parties'. Compare them with entente check.",
      );
    }
    for (const applicant of winner) this.#admit(applicant);
  }

  #endWaiting(): void {
    if (this.#dispute) this.#dispute.overdue = true;
    this.#settle();
  }

  /** The largest camp, if it is sure to stay so or the wait is over. A tie goes to the first party by name. */
  #judge(): Applicant[] | undefined {
    for (const camp of this.#camps) camp.sort((a, b) => byCodePoint(a.party, b.party));
    const ranked = this.#camps.toSorted((a, b) => b.length - a.length || byCodePoint(a[0]!.party, b[0]!.party));
    const [best, second] = ranked as [Applicant[], Applicant[]];
    const yetToCome = this.roster.length - ranked.flat().length;
    if (yetToCome === 0 || best.length > second.length + yetToCome) return best;
    const hasFirstName = this.roster.every((party) => byCodePoint(best[0]!.party, party) <= 0);
    return this.#dispute?.overdue && (best.length > second.length || hasFirstName) ? best : undefined;
  }

  #admit({ party, description }: Applicant): void {
    if (this.#admitted.has(party)) return;
    this.#admitted.set(party, description);
    this.verdicts.admit(party);
  }
}
