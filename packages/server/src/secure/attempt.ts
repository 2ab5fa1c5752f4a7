import { maskedSpec, SECRET_BYTES, type secure, type Segment } from '#protocol';
import { Dispatcher, type Answer, type Question } from '../coordination/dispatcher.js';
import { counterMasks, unmaskedSums } from './unmask.js';

/** A share is the secret's length, and one byte that says which share it is. */
const SHARE_BYTES = SECRET_BYTES + 1;
const LONGEST_ITEM_BYTES = 256;

export interface AttemptPlan {
  readonly id: string;
  /** The question that the sum answers, for its label and its times. */
  readonly question: Question;
  /** In name order. */
  readonly adverts: readonly secure.Advert[];
  readonly measureNames: readonly string[];
  readonly segments: readonly Segment[];
  /** The fewest parties whose shares unmask the sum. */
  readonly threshold: number;
  readonly revokedKeys: readonly string[];
  /** The fewest contributions that the sum may have. */
  readonly quorum: number;
}

type Stage = NonNullable<secure.SecureTask['stage']>;
type ItemsByParty = Map<string, Map<string, Uint8Array>>;

/** The server's half of one attempt at a sum, from the parties' adverts on. It throws if too many drop out. */
export async function runAttempt(
  dispatcher: Dispatcher,
  plan: AttemptPlan,
): Promise<{ survivors: string[]; sums: Float64Array[] }> {
  const { adverts, segments, threshold, quorum } = plan;
  const advertisers = adverts.map(({ party }) => party);
  const sealed = await askForItems(dispatcher, plan, {
    parties: advertisers,
    quorum,
    stage: { $case: 'share', value: { adverts: [...adverts], threshold, revokedKeys: [...plan.revokedKeys] } },
    about: (party) => advertisers.filter((peer) => peer !== party),
  });
  const sharers = [...sealed.keys()];
  const maskFor = (party: string): Stage => {
    const senders = sharers.filter((sender) => sender !== party);
    const sealedShares = senders.map((sender) => ({ party: sender, content: sealed.get(sender)!.get(party)! }));
    return { $case: 'mask', value: { sealedShares, measureNames: [...plan.measureNames] } };
  };
  const masking = { ...questionOf(plan, sharers, quorum, maskFor), expects: [maskedSpec(segments)] };
  return dispatcher.ask(masking, async (answers) => {
    const survivors = [...answers.keys()];
    const shares = await collectShares(dispatcher, plan, { sharers, survivors });
    const masks = await counterMasks({ adverts: adverts.filter(({ party }) => sealed.has(party)), survivors, shares });
    const uploads = [...answers.values()].map(({ upload }) => upload);
    return { survivors, sums: await unmaskedSums(segments, uploads, masks) };
  });
}

async function collectShares(
  dispatcher: Dispatcher,
  plan: AttemptPlan,
  { sharers, survivors }: { sharers: string[]; survivors: string[] },
): Promise<Map<string, Uint8Array[]>> {
  const signed = await askForItems(dispatcher, plan, {
    parties: survivors,
    quorum: plan.threshold,
    stage: { $case: 'confirm', value: { survivors } },
    about: (party) => [party],
  });
  const signatures = [...signed].map(([party, items]) => ({ party, content: items.get(party)! }));
  const revealed = await askForItems(dispatcher, plan, {
    parties: [...signed.keys()],
    quorum: plan.threshold,
    stage: { $case: 'unmask', value: { signatures } },
    about: () => sharers,
    bytes: SHARE_BYTES,
  });
  const holders = [...revealed.values()].slice(0, plan.threshold);
  return new Map(sharers.map((owner) => [owner, holders.map((items) => items.get(owner)!)]));
}

interface ItemsRequest {
  readonly parties: readonly string[];
  readonly quorum: number;
  readonly stage: Stage;
  /** The parties that an answer must have one item for. */
  readonly about: (party: string) => readonly string[];
  /** Each item's exact length, if it has one. */
  readonly bytes?: number;
}

function askForItems(dispatcher: Dispatcher, plan: AttemptPlan, request: ItemsRequest): Promise<ItemsByParty> {
  const { parties, quorum, stage, about, bytes } = request;
  const check = (party: string, answer: Answer): string | undefined => {
    const [items, wanted] = [itemsOf(answer), about(party)];
    const fits = (name: string): boolean => {
      const length = items.get(name)?.length ?? Infinity;
      return bytes === undefined ? length <= LONGEST_ITEM_BYTES : length === bytes;
    };
    return items.size === wanted.length && wanted.every(fits)
      ? undefined
      : `its answer to the stage "${stage.$case}" is malformed`;
  };
  return dispatcher.ask(
    { ...questionOf(plan, parties, quorum, () => stage), check },
    (answers) => new Map([...answers].map(([party, answer]) => [party, itemsOf(answer)])),
  );
}

function itemsOf({ secure: reply }: Answer): Map<string, Uint8Array> {
  return new Map(reply?.$case === 'items' ? reply.value.items.map(({ party, content }) => [party, content]) : []);
}

function questionOf(
  { id, question }: AttemptPlan,
  parties: readonly string[],
  quorum: number,
  stageFor: (party: string) => Stage,
): Question {
  const { label, timeout, grace, mayNeedFewer } = question;
  return {
    label,
    timeout,
    grace,
    mayNeedFewer,
    parties,
    quorum,
    reserves: [],
    // A party that stays away has probably lost its keys. The next attempt is what waits for it.
    patience: Math.min(grace, question.patience),
    assign: (party) => ({ secure: { attempt: id, stage: stageFor(party) } }),
  };
}
