import { setFlagsFromString } from 'node:v8';

const GROWTH_PERCENT = 300;

let holders = 0;

/**
 * Lets the heap grow further between full collections, until the function that it returns is called. V8 counts buffers
 * toward a limit that it sets as little as 8 MB above a quiet heap, so each hopping model that passed through would cost
 * a full collection. Buffers still force one at every 64 MB.
 */
export function widenHeap(): () => void {
  if (holders++ === 0) setFlagsFromString(`--heap-growing-percent=${GROWTH_PERCENT}`);
  return () => {
    if (--holders === 0) setFlagsFromString('--heap-growing-percent=0');
  };
}
