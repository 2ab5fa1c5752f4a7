import { printable } from '../../text.js';

export interface ConversionNote {
  readonly level: 'warn' | 'info';
  readonly message: string;
}

/** What a conversion has to tell the user. Each thing is said once, however many parties it holds for. */
export class ConversionLog {
  readonly #levels = new Map<string, ConversionNote['level']>();

  /** For something that the conf asks for and the job does not do. */
  warn(message: string): void {
    this.#levels.set(printable(message), 'warn');
  }

  /** For a switch that cannot change the model. */
  ignore(setting: string, reason: string): void {
    this.#levels.set(printable(`${setting} is ignored: ${reason}.`), 'info');
  }

  list(): ConversionNote[] {
    return [...this.#levels].map(([message, level]) => ({ level, message }));
  }
}
