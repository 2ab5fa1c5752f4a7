/** The fewest rows, or people where the job names a `group`, that a party tells anything about. No job can lower it. */
export const SMALLEST_CELL = 10;
