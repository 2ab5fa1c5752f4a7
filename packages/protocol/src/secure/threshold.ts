/**
 * The fewest of those that advertised whose shares unmask a sum: all of them or, if the job lets parties drop out, more
 * than two thirds, which Bonawitz et al. need against a server that cheats and has accomplices.
 */
export function unmaskingThreshold(job: { readonly min_parties?: number | undefined }, advertised: number): number {
  return job.min_parties === undefined ? advertised : Math.floor((2 * advertised) / 3) + 1;
}
