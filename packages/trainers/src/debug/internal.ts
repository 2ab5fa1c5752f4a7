export { clock } from '../engine/runtime/thread-messages.js';
export { encodeNpz, LARGEST_NPZ_BYTES, lengthOf, type NpzArray } from './npz.js';
export { Probe, type ProbedStep } from './probe.js';
export { timed, timedData, type Profile, type Span } from './profile.js';
export { sampleSteps, type RoundDump } from './sampling.js';
