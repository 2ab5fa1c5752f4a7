import { setFlagsFromString } from 'node:v8';

const GROWTH_PERCENT = 300;

let allowed = false;
let holders = 0;

/** V8's flags hold for the whole process, so only Entente's own processes call this. A host's heap is left alone. */
export function allowWiderHeap(): void {
  allowed = true;
}

/**
 * Lets the heap grow further between full collections, until the function that it returns is called. V8 counts buffers
 * toward a limit that it sets as little as 8 MB above a quiet heap, so each hopping model that passed through would cost
 * a full collection. Buffers still force one at every 64 MB.
 */
export function widenHeap(): () => void {
  if (!allowed) return () => undefined;
  if (holders++ === 0) setFlagsFromString(`--heap-growing-percent=${GROWTH_PERCENT}`);
  return () => {
    if (--holders === 0) setFlagsFromString('--heap-growing-percent=0');
  };
}
