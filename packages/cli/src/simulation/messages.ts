import type { ErrorCode, LogLevel } from '#core';
import type { Span } from '#engine';
import type { ClientOptions, Simulated, WorkerOptions } from '#workflows';

export type PartyOptions = Omit<ClientOptions & Simulated, 'plugins' | 'log' | 'signal' | 'sharedProfile'>;

/** One party for a process to run, or a worker for it to start. */
export interface ChildRequest {
  readonly id: number;
  readonly task:
    | { readonly party: PartyOptions; readonly profiled: boolean }
    | { readonly worker: Omit<WorkerOptions, 'plugins' | 'log'> };
}

export type ChildMessage =
  | { readonly type: 'log'; readonly id: number; readonly level: LogLevel; readonly message: string }
  | { readonly type: 'span'; readonly id: number; readonly span: Span }
  /** A party has finished, or a worker listens at `address`. */
  | { readonly type: 'done'; readonly id: number; readonly address: string }
  /** No code: the error was unexpected, and `message` is its stack. */
  | { readonly type: 'failed'; readonly id: number; readonly code: ErrorCode | undefined; readonly message: string };
