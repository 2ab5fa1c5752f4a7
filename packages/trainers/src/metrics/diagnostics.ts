import { z } from 'zod';

const interval = z.object({ from: z.number(), to: z.number(), count: z.number() });

export const diagnosticsSchema = z.object({
  /** `counts[actual][predicted]`, in the order of `classes`. They lack the `mixed` rows, whose predictions are not told. */
  confusion: z
    .object({ classes: z.array(z.string()), counts: z.array(z.array(z.number())), mixed: z.number().optional() })
    .optional(),
  /** Points `[false positive rate, true positive rate]` from `[0, 0]` to `[1, 1]`, to be joined by straight lines. */
  roc: z.object({ positive: z.string(), points: z.array(z.tuple([z.number(), z.number()])) }).optional(),
  /** A residual is the label minus the prediction. Both lists rise, and may have gaps. */
  residuals: z
    .object({
      /** Intervals of the prediction, each with its mean prediction and its residuals' mean and standard deviation. */
      bands: z.array(interval.extend({ predicted: z.number(), mean: z.number(), deviation: z.number() })),
      /** Intervals of the residual. Their widths can differ. */
      histogram: z.array(interval),
    })
    .optional(),
});

/** What the charts of a model's mistakes are drawn from. It holds no row's score, prediction or label. */
export type Diagnostics = z.output<typeof diagnosticsSchema>;
