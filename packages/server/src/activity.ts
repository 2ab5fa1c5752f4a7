import { z } from 'zod';
import type { Receiver } from '#protocol';

export const partyActivity = z.object({
  /** When the server last heard from the party, a heartbeat included. Absent if it never came. */
  last_contact: z.string().optional(),
  /** Set once it has been admitted, by this server or an earlier one. A party that declines has only made contact. */
  joined: z.boolean().optional(),
  /** When it was given the task that it has not answered yet. */
  busy_since: z.string().optional(),
  /** What its latest timed task took it: getting it, the work, and sending its answer. */
  round_seconds: z.number().optional(),
  /** Of tensors, by the server. */
  bytes_sent: z.number().default(0),
  bytes_received: z.number().default(0),
});

export type PartyActivity = z.output<typeof partyActivity>;

/** Why a party that came has not joined: it waits for its staff, it has declined the job, or the server has refused it. */
export const obstacle = z.object({
  kind: z.enum(['awaiting_approval', 'declined', 'refused']),
  reason: z.string().optional(),
});

export type Obstacle = z.output<typeof obstacle>;

/** A later stage of a secure sum counts as the task that began the sum. */
export type TaskSort = 'timed' | 'untimed' | 'secure';

export interface Traffic {
  readonly bytes_sent: number;
  readonly bytes_received: number;
}

/** The counters of one stream. */
interface Line {
  readonly bytesSent: number;
  readonly bytesReceived: number;
  readonly heardAt: number;
}

interface Task {
  readonly id: string;
  /** When it was sent or, if that was later, when the party finished the one before. */
  since: number;
  /** Towards the party's time. */
  readonly counts: 'afresh' | 'on top' | 'not';
}

interface Account {
  /** Without the open stream. */
  past: PartyActivity;
  line?: Line | undefined;
  /** Unanswered, in the order in which the party works on them. */
  tasks: Task[];
  /** Whether the stages of a secure sum now belong to a timed task. */
  timed?: boolean;
}

/** What each party has been doing, for people to look at. No result depends on it. */
export class Activity {
  readonly #accounts = new Map<string, Account>();
  /** Includes parties that have since left the roster. */
  #pastTraffic: Traffic = { bytes_sent: 0, bytes_received: 0 };

  /** Goes on from what the server before this one counted. Call it before any party connects. */
  restore(earlier: Traffic & { readonly parties: readonly (PartyActivity & { readonly name: string })[] }): void {
    this.#pastTraffic = withLine(earlier, undefined);
    for (const { name, last_contact, joined, round_seconds, ...traffic } of earlier.parties)
      this.#accountOf(name).past = { last_contact, joined, round_seconds, ...withLine(traffic, undefined) };
  }

  connected(party: string, line: Line): void {
    this.#accountOf(party).line = line;
  }

  joined(party: string): void {
    const account = this.#accountOf(party);
    account.past = { ...account.past, joined: true };
  }

  disconnected(party: string): void {
    const account = this.#accountOf(party);
    account.tasks = [];
    account.past = this.of(party);
    this.#pastTraffic = withLine(this.#pastTraffic, account.line);
    account.line = undefined;
  }

  /** The task takes the place of all that it does not follow. */
  assigned(party: string, { id, follows }: { id: string; follows: readonly string[] }, sort: TaskSort): void {
    const account = this.#accountOf(party);
    if (sort !== 'secure') account.timed = sort === 'timed';
    const counts = !account.timed ? 'not' : sort === 'secure' ? 'on top' : 'afresh';
    account.tasks = [...account.tasks.filter((task) => follows.includes(task.id)), { id, since: Date.now(), counts }];
  }

  /** The same receiver, which also stops the party's clock once the whole answer is there. */
  timed(party: string, taskId: string, receiver: Receiver | undefined): Receiver | undefined {
    const account = this.#accountOf(party);
    const task = account.tasks.find(({ id }) => id === taskId);
    if (!receiver || !task) return receiver;
    const finish = (): void => {
      account.tasks = account.tasks.filter((other) => other !== task);
      for (const next of account.tasks) next.since = Date.now();
      const before = task.counts === 'on top' ? (account.past.round_seconds ?? 0) : 0;
      const milliseconds = Math.round(before * 1000) + Math.max(0, Date.now() - task.since);
      if (task.counts !== 'not') account.past = { ...account.past, round_seconds: milliseconds / 1000 };
      receiver.finish();
    };
    return { ...receiver, finish };
  }

  of(party: string): PartyActivity {
    const { past, line, tasks } = this.#accountOf(party);
    return {
      last_contact: line ? new Date(line.heardAt).toISOString() : past.last_contact,
      joined: past.joined,
      busy_since: tasks[0] && new Date(tasks[0].since).toISOString(),
      round_seconds: past.round_seconds,
      ...withLine(past, line),
    };
  }

  traffic(): Traffic {
    return [...this.#accounts.values()].reduce((traffic, { line }) => withLine(traffic, line), this.#pastTraffic);
  }

  #accountOf(party: string): Account {
    const account = this.#accounts.get(party) ?? { past: { bytes_sent: 0, bytes_received: 0 }, tasks: [] };
    this.#accounts.set(party, account);
    return account;
  }
}

function withLine(traffic: Traffic, line: Line | undefined): Traffic {
  return {
    bytes_sent: traffic.bytes_sent + (line?.bytesSent ?? 0),
    bytes_received: traffic.bytes_received + (line?.bytesReceived ?? 0),
  };
}
