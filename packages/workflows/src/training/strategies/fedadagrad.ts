import { defineAdaptive } from './adaptive.js';

/** FedAdagrad (Reddi et al. 2021): v is the sum of the squared changes, so the second beta plays no part. */
export const fedadagrad = defineAdaptive({
  name: 'fedadagrad',
  betas: [0, 0],
  secondMoment: (v, square) => v + square,
});
