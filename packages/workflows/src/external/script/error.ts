import { EntenteError } from '#core';

/** A fault of the party's own script. Its message holds the script's last lines, so it never leaves the party. */
export class ScriptError extends EntenteError {
  constructor(
    /** Ends "The script ...". */
    readonly fault: string,
    lastLines: string,
    /** Whether it died or hung, so that starting it again may help. */
    readonly mayPass: boolean,
  ) {
    super('failed', `The script ${fault}.${lastLines}`);
  }
}
