import type { ClientOptions, Simulated } from '#client';
import type { ErrorCode, LogLevel } from '#core';

/** One party for a process to run. */
export interface Order {
  readonly id: number;
  readonly options: Omit<ClientOptions, 'plugins' | 'log' | 'signal'> & Simulated;
}

export type Report =
  | { readonly type: 'log'; readonly id: number; readonly level: LogLevel; readonly message: string }
  | { readonly type: 'done'; readonly id: number }
  /** No code: the error was unexpected, and `message` is its stack. */
  | { readonly type: 'failed'; readonly id: number; readonly code: ErrorCode | undefined; readonly message: string };
