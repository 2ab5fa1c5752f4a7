import { MASKED, present, type secure } from '#core';
import type { Finding, Reply } from '../work/reply.js';
import type { Party } from '../work/party.js';
import { SitOut } from '../work/sit-out.js';
import type { Terms } from '../work/terms.js';
import { Attempt } from './attempt.js';
import type { Contribution } from './contribution.js';
import { Survivors } from './survivors.js';

/** Takes a party through secure aggregation, one attempt at a time. */
export class Masker {
  #survivors: Survivors | undefined;
  #work: { id: string; contribution: Contribution; own: Finding['own'] } | undefined;
  #attempt: Attempt | undefined;

  constructor(
    private readonly party: Party,
    private readonly terms: Terms,
  ) {}

  /** Does the work unless an earlier attempt has, and answers with fresh keys. */
  async advertise(masking: secure.Masking, find: () => Promise<Finding>, configuration?: number): Promise<Reply> {
    const { name: party, signer, policy } = this.party;
    this.#attempt = undefined;
    const survivors = (this.#survivors ??= await Survivors.open(this.terms.run.path));
    if (this.#work?.id !== masking.work) {
      this.#work = undefined;
      const finding = await find();
      this.#work = { id: masking.work, contribution: { ...finding.masked(), configuration }, own: finding.own };
    }
    const { contribution, own } = this.#work;
    const { runId, weighted } = this.terms.offer;
    // A server that weighted one party and not the others would make the sum that party's update.
    const run = JSON.stringify([runId, this.terms.digest, weighted]);
    this.#attempt = new Attempt({
      party,
      run,
      masking,
      contribution,
      signer,
      survivors,
      minPeers: policy.min_peers ?? 1,
    });
    const value = {
      advert: this.#attempt.advert,
      survivors: [...(survivors.of(contribution.sum)?.survivors ?? [])],
      measureNames: [...contribution.measureNames],
      savedState: contribution.savedState,
    };
    return { details: { $case: 'advertised', value }, ownMeasures: own };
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
