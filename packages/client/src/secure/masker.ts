import { MASKED, present, type secure } from '#protocol';
import type { Terms } from '#workflows';
import { RevokedKeys } from '../identity/revoked-keys.js';
import type { Party } from '../party.js';
import type { Finding, Reply } from '../results.js';
import { SitOut } from '../task-declined.js';
import { Attempt } from './attempt.js';
import { digestOfTerms, type Contribution } from './contribution.js';
import { Survivors, type Masked } from './survivors.js';

/** The result of one piece of work, which outlives attempts. */
interface Held {
  readonly id: string;
  readonly contribution: Contribution;
  readonly own: Finding['own'];
  /** The take that it was blinded for. */
  readonly blindedFor?: number;
}

/** Takes a party through secure aggregation, one attempt at a time. */
export class Masker {
  readonly #revoked: RevokedKeys;
  #survivors: Survivors | undefined;
  #held: Held | undefined;
  #attempt: Attempt | undefined;

  constructor(
    private readonly party: Party,
    private readonly terms: Terms,
  ) {
    this.#revoked = new RevokedKeys(party.state.path);
  }

  /** Does the work unless an earlier attempt has, and answers with fresh keys. */
  async advertise(
    masking: secure.Masking,
    find: () => Promise<Finding>,
    { configuration, agreedPeers }: { configuration: number | undefined; agreedPeers: number },
  ): Promise<Reply> {
    const { name: party, signer, policy } = this.party;
    const { job, offer, digest, run: state } = this.terms;
    this.#attempt = undefined;
    const survivors = (this.#survivors ??= await Survivors.open(state.path));
    const hold = (finding: Finding): Held => ({
      id: masking.work,
      contribution: { ...finding.masked(), configuration },
      own: finding.own,
    });
    if (this.#held?.id !== masking.work) {
      this.#held = undefined;
      this.#held = hold(await find());
    }
    if (this.#held.blindedFor !== masking.take && survivors.needsBlinding(this.#held.contribution, masking.take)) {
      const { contribution, own } = this.#held;
      const found = await this.#blind(contribution, masking.take, find);
      this.#held = { ...hold(found), own, blindedFor: masking.take };
    }
    const { contribution, own } = this.#held;
    // A server that weighted one party and not the others would make the sum that party's update.
    const run = JSON.stringify([offer.runId, digest, offer.weighted]);
    const minPeers = policy.min_peers ?? 1;
    const bound = survivors.of(contribution.sum);
    this.#attempt = new Attempt({
      party,
      run,
      job,
      masking,
      contribution,
      signer,
      revoked: this.#revoked,
      survivors,
      minPeers,
      // A sum that is repeated keeps its parties, even if the job has gained some since.
      agreedPeers: Math.min(agreedPeers, bound?.survivors.length ? bound.survivors.length - 1 : Infinity),
    });
    const take = Math.max(masking.take, bound?.take ?? 0);
    const earlier = survivors.contributionTo(contribution, take);
    const value = {
      advert: this.#attempt.advert,
      survivors: [...(bound?.survivors ?? [])],
      take: bound?.take ?? 0,
      changed: earlier !== undefined && !(await isSame(contribution, earlier)),
      retakes: contribution.blinded !== undefined || !survivors.needsBlinding(contribution, take + 1),
      ahead: survivors.hasGoneBeyond(contribution.sum),
      measureNames: [...contribution.measureNames],
      savedState: contribution.savedState,
    };
    return { details: { $case: 'advertised', value }, ownMeasures: own };
  }

  async #blind(held: Contribution, take: number, find: () => Promise<Finding>): Promise<Finding> {
    if (!held.blinded) throw new SitOut('policy', `a second sum for ${held.sum} would show how it differs`);
    // Found anew, because the held result belongs to a task that can no longer be cancelled.
    this.#held = undefined;
    const contribution = { ...(await find()).masked(), configuration: held.configuration };
    let repeats = false;
    for (const earlier of this.#survivors!.earlierTakes(contribution, take))
      repeats ||= await isSame(contribution, earlier);
    const message = `The server takes the sum for ${held.sum} anew, from secretly shifted results, since it cannot be repeated as it was.`;
    this.party.log.warn(message, { event: 'retaken', run: this.terms.offer.runId });
    return contribution.blinded!({ take, repeats });
  }

  async perform(task: secure.SecureTask): Promise<Reply> {
    const attempt = this.#attempt;
    // Keys are never stored, so this is what a restart looks like.
    if (attempt?.id !== task.attempt) throw new SitOut('network', "it has restarted, and this attempt's keys are gone");
    const stage = present(task.stage, 'stage that this party knows');
    const items = (list: secure.Item[]): Reply => ({ details: { $case: 'items', value: { items: list } } });
    switch (stage.$case) {
      case 'share':
        return items(await attempt.share(stage.value));
      case 'mask':
        return { tensors: new Map([[MASKED, await attempt.mask(stage.value)]]) };
      case 'confirm':
        return items([{ party: this.party.name, content: await attempt.confirm(stage.value) }]);
      case 'unmask':
        return items(await attempt.unmask(stage.value));
    }
  }
}

async function isSame(contribution: Contribution, earlier: Masked): Promise<boolean> {
  const { measures = contribution.measureNames, digest } = earlier;
  if (!measures.every((name) => contribution.measureNames.includes(name))) return false;
  return (await digestOfTerms(contribution.terms(measures))) === digest;
}
