import { isMainThread } from 'node:worker_threads';
import { EntenteError, messageOf } from './errors.js';

// ONNX Runtime reports to Microsoft unless the process's environment has this when the library starts.
const SWITCH = 'ORT_DISABLE_TELEMETRY';

// On import, so that it also holds for child processes and for a plugin that loads the runtime itself.
process.env[SWITCH] = '1';

let disabled: Promise<void> | undefined;

/** Await it before ONNX Runtime is loaded, in any thread. */
export async function disableTelemetry(): Promise<void> {
  if (isMainThread) process.env[SWITCH] = '1';
  else await (disabled ??= setInMainThread());
}

/** A worker's `process.env` is a copy that native code never sees. This session is in-process, and opens no port. */
async function setInMainThread(): Promise<void> {
  // An awaited reply does not keep a worker alive.
  const alive = setInterval(() => undefined, 1000);
  try {
    const session = new (await import('node:inspector/promises')).Session();
    session.connectToMainThread();
    const { exceptionDetails } = await session
      .post('Runtime.evaluate', { expression: `process.env.${SWITCH} = '1'` })
      .finally(() => session.disconnect());
    if (exceptionDetails) throw new Error(exceptionDetails.text);
  } catch (error) {
    const message = `ONNX Runtime's telemetry cannot be turned off from this worker thread (${messageOf(error)}). Use Entente in the main thread, or in a child process.`;
    throw new EntenteError('usage', message, { cause: error });
  } finally {
    clearInterval(alive);
  }
}
