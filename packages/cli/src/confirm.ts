import { createInterface } from 'node:readline';

/** Whether a person can see a question and answer it. */
export function canAsk(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY;
}

/** Asks at the terminal. Anything but yes is no, as are the end of input and an abort. */
export function confirm(question: string, signal?: AbortSignal): Promise<boolean> {
  // Without raw mode the terminal itself echoes, edits, and turns Ctrl-C into a signal.
  const lines = createInterface({ input: process.stdin, terminal: false, signal });
  process.stderr.write(`${question} [y/N] `);
  return new Promise((resolve) => {
    lines.once('line', (answer) => {
      resolve(/^y(es)?$/i.test(answer.trim()));
      lines.close();
    });
    lines.once('close', () => resolve(false));
  });
}
