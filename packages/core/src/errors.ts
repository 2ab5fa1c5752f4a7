import { brand } from './brand.js';

/** Stable codes for everything that an operator can meet, each with its exit code. */
const EXIT_CODES = {
  usage: 2,
  job: 2,
  data: 2,
  model: 2,
  plugin: 2,
  folder: 2,
  address: 2,
  identity: 2,
  policy: 2,
  version: 2,
  disk: 1,
  network: 1,
  protocol: 1,
  diverged: 1,
  stopped: 1,
  failed: 1,
} as const;

/** The kind of an `EntenteError`. A code keeps its meaning in every release; a message may be reworded. */
export type ErrorCode = keyof typeof EXIT_CODES;

export function isErrorCode(code: string): code is ErrorCode {
  return Object.hasOwn(EXIT_CODES, code);
}

/** An expected failure. Its message names the cause and the next step, and is shown without a stack trace. */
export class EntenteError extends Error {
  static {
    brand(this, 'EntenteError');
  }

  override readonly name = 'EntenteError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }

  /** 2 when the user's input is wrong, otherwise 1. */
  get exitCode(): 1 | 2 {
    return EXIT_CODES[this.code];
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The operating system's code, such as `ENOENT`. */
export function systemCode(error: unknown): string | undefined {
  return error instanceof Error && !(error instanceof EntenteError) && 'code' in error && typeof error.code === 'string'
    ? error.code
    : undefined;
}

/** Runs `action`, and says where an expected failure happened: in a file, at a layer, at a party. */
export function within<T>(place: string, action: () => T): T {
  try {
    return action();
  } catch (error) {
    throw placed(place, error);
  }
}

/** The same expected failure with its place in front. Anything else comes back as it is. */
export function placed(place: string, error: unknown): unknown {
  return error instanceof EntenteError
    ? new EntenteError(error.code, `${place}: ${error.message}`, { cause: error })
    : error;
}

const PATH_FAULTS: Record<string, string> = {
  ENOENT: 'there is no such file or folder. Check the path.',
  ENOTDIR: 'a part of the path is a file, not a folder. Check the path.',
  EEXIST: 'a file of that name is in the way. Choose another path.',
  EISDIR: 'it is a folder, not a file. Name a file.',
  EACCES: 'permission denied. Check its owner and mode.',
  EPERM: 'permission denied. Check its owner and mode.',
  EROFS: 'the file system is read-only. Choose another place.',
  ENAMETOOLONG: 'the name is too long. Choose a shorter one.',
};

/** Explains a failure to read or write `path`. Anything that is not about the file comes back as it is. */
export function fileError(code: ErrorCode, path: string, error: unknown): unknown {
  const system = systemCode(error) ?? '';
  if (['ENOSPC', 'EDQUOT', 'EFBIG'].includes(system)) {
    const message = `No space is left to write ${path}. What was saved before is intact: free some space and run the same command again.`;
    return new EntenteError('disk', message, { cause: error });
  }
  const fault = PATH_FAULTS[system];
  return fault ? new EntenteError(code, `Cannot use ${path}: ${fault}`, { cause: error }) : error;
}
