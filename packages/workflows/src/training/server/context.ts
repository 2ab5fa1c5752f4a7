/** What training, an evaluation, and each configuration of a search work with. */
export interface TrainingContext extends RunContext<RoundCommit> {
  readonly plan: Plan;
  readonly folder: TrainingFolder;
  readonly tracking: Tracking;
}

/** Whether the party said, when it last joined, that it may be asked to validate. */
export function validates({ clients }: TrainingContext, party: string): boolean {
  return (clients.joinOf(party)?.details as z.output<typeof joinDetails> | undefined)?.validates ?? false;
}

export function sharesMeasures({ clients }: TrainingContext, party: string): boolean {
  return clients.joinOf(party)?.sharesMeasures ?? false;
}

/** By party: what it says of itself alone, where the job asks and its policy allows. */
export type OwnMeasures = ReadonlyMap<string, Measures>;

export function ownMeasuresOf(parties: ReadonlyMap<string, Contributor>): OwnMeasures {
  return new Map([...parties].map(([party, { ownMeasures }]) => [party, ownMeasures]));
}
