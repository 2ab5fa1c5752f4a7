import { defineAdaptive } from './adaptive.js';

/** FedYogi (Reddi et al. 2021): v moves toward the squared change by a step that does not depend on v's size. */
export const fedyogi = defineAdaptive({
  name: 'fedyogi',
  betas: [0.9, 0.99],
  secondMoment: (v, square, beta2) => v - (1 - beta2) * square * Math.sign(v - square),
});
