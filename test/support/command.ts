import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const MAIN = `${ROOT}dist/cli/src/main.js`;

/** Starts the built `entente` command. It is killed when the test ends. `descriptors` limits its open files. */
export function start(args, { descriptors, ...options } = {}) {
  const limit = descriptors ? ['sh', '-c', `ulimit -n ${descriptors} && exec "$@"`, 'sh'] : [];
  const [program, ...rest] = [...limit, process.execPath, MAIN, ...args];
  const child = spawn(program, rest, { cwd: ROOT, stdio: ['ignore', 'pipe', 'pipe'], ...options });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  const ended = new Promise((resolve) => child.on('close', (code, signal) => resolve({ code, signal, ...output })));
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await ended;
  });

  /** Resolves with the match once standard error holds `pattern`, and rejects if the process ends first. */
  const says = (pattern) =>
    new Promise((resolve, reject) => {
      const look = () => {
        const match = pattern.exec(output.stderr);
        if (!match) return;
        child.stderr.off('data', look);
        resolve(match);
      };
      child.stderr.on('data', look);
      look();
      ended.then(() => reject(new Error(`entente ${args[0]} ended without saying ${pattern}:\n${output.stderr}`)));
    });
  return { child, output, ended, says };
}

/** Runs the command to its end: `{ code, stdout, stderr }`. */
export function entente(...args) {
  return start(args).ended;
}

/** Like `entente`, but anything other than exit 0 fails the test. */
export async function succeed(...args) {
  const result = await entente(...args);
  if (result.code !== 0) throw new Error(`entente ${args.join(' ')} exited ${result.code}:\n${result.stderr}`);
  return result;
}
