// For `node --import`: prints the process's peak resident memory, all threads together, as it ends.
import { isMainThread } from 'node:worker_threads';

if (isMainThread) process.on('exit', () => console.log(process.resourceUsage().maxRSS * 1024));
