import { brand } from './brand.js';

/** Stable codes for everything that an operator can meet. The manual's reference is made from this. */
export const ERROR_CODES = {
  usage: {
    exitCode: 2,
    cause: 'A flag or an option is wrong.',
    remedy: 'Correct it. --help says what a command takes.',
  },
  job: {
    exitCode: 2,
    cause: 'The job is wrong, or does not fit the data or the machine.',
    remedy: 'Correct the key that the message names, and try it with entente check.',
  },
  data: {
    exitCode: 2,
    cause: "A data file cannot be read, or does not fit the job or the other parties' data.",
    remedy: 'Mend the file, or give the key or --data-format that the message names.',
  },
  model: {
    exitCode: 2,
    cause: 'A model file is missing, damaged or does not fit.',
    remedy: 'Name another model, or restore the file.',
  },
  plugin: {
    exitCode: 2,
    cause: 'A plugin is missing, has another version, or has failed.',
    remedy: 'Load the right version with --plugin, or mend it.',
  },
  folder: {
    exitCode: 2,
    cause: 'A folder is in use, belongs to another run or party, or lacks a file.',
    remedy: 'Name another folder, end the process that holds it, or restore the file.',
  },
  address: {
    exitCode: 2,
    cause: 'An address is malformed, or cannot be listened on.',
    remedy: 'Give another HOST:PORT.',
  },
  identity: {
    exitCode: 2,
    cause: 'An invite, a key or a certificate is refused.',
    remedy: "Ask the server's operator for a new invite, or check the CA's files.",
  },
  policy: {
    exitCode: 2,
    cause: "A party's policy is wrong, or refuses the job.",
    remedy: 'Change the job, or that key of the policy.',
  },
  version: {
    exitCode: 2,
    cause: 'A peer or a file is of a release that this one cannot work with.',
    remedy: 'Upgrade the side that the message names.',
  },
  disk: {
    exitCode: 1,
    cause: 'The disk is full. What was saved is intact.',
    remedy: 'Free some space, and run the same command.',
  },
  network: {
    exitCode: 1,
    cause: 'A peer could not be reached in time.',
    remedy: 'Check the address and the firewall, and run the same command.',
  },
  protocol: {
    exitCode: 1,
    cause: 'A peer broke the protocol. The last checkpoint is sound.',
    remedy: "Tell that peer's operator.",
  },
  diverged: {
    exitCode: 1,
    cause: 'Training ended in NaN or an infinity. The last checkpoint is sound.',
    remedy: 'Lower optimizer.lr or scale the data, in a run with a new --out.',
  },
  stopped: {
    exitCode: 1,
    cause: 'The run was stopped, or stayed short of its quorum.',
    remedy: 'Run the same command to resume.',
  },
  failed: {
    exitCode: 1,
    cause: 'The run or a peer failed. The last checkpoint is sound.',
    remedy: 'Mend the cause that the message names, and run the same command.',
  },
} as const;

/** The kind of an `EntenteError`. A code keeps its meaning in every release; a message may be reworded. */
export type ErrorCode = keyof typeof ERROR_CODES;

export function isErrorCode(code: string): code is ErrorCode {
  return Object.hasOwn(ERROR_CODES, code);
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
    return ERROR_CODES[this.code].exitCode;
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
