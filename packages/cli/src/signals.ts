/** Runs `action` with a signal that Ctrl-C and SIGTERM abort. A second one ends the process at once, which is as safe. */
export async function untilStopped<T>(action: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  let stoppedAt = Infinity;
  const stop = (): void => {
    // npm passes on a Ctrl-C that the terminal has already sent here.
    if (performance.now() - stoppedAt > 1000) process.exit(1);
    stoppedAt = Math.min(stoppedAt, performance.now());
    controller.abort();
  };
  process.on('SIGINT', stop).on('SIGTERM', stop);
  try {
    return await action(controller.signal);
  } finally {
    process.off('SIGINT', stop).off('SIGTERM', stop);
  }
}
