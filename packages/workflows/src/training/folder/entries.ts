import { checkpointName } from '#protocol';
import type { Checkpoints } from './checkpoints.js';
import type { Exporter, Subject } from './exporter.js';
import type { Manifest, ModelEntry } from './manifest.js';
import type { Progress } from './progress.js';
import type { ScoredRound } from './ranking.js';

/** A model under its key in the manifest. */
export interface NamedModel extends Subject {
  readonly key: string;
  readonly score: number | null;
}

/** The models that a manifest names. Only scores from the best round's source are shown, so any two can be compared. */
export function namedModels(
  progress: Progress | undefined,
  checkpoints: Checkpoints,
  exporter: Exporter,
  measure: string,
): NamedModel[] {
  if (!progress) return [];
  const { best, recent, record } = progress;
  const saved = new Set(checkpoints.rounds);
  const isHere = ({ round }: ScoredRound): boolean => saved.has(round) || exporter.holds(round);
  const named = (key: string, { round, source, score, threshold }: ScoredRound): NamedModel => ({
    key,
    round,
    score: source === best.source ? score : null,
    threshold,
  });
  const averaged = new Map(Object.entries(record.ema_validation ?? {}));
  const average = {
    key: 'ema',
    round: record.round,
    ema: true,
    score: averaged.get(measure) ?? null,
    threshold: record.threshold,
  };
  return [
    ...(isHere(best) ? [named('best', best)] : []),
    ...recent.filter(isHere).map((scored, age) => named(`last_${age + 1}`, scored)),
    ...(checkpoints.hasAverage(record.round) ? [average] : []),
  ];
}

/** The best, the newest and the average come first and together; then the older ones, one at a time. */
export function byUrgency(models: readonly NamedModel[]): NamedModel[][] {
  const isUrgent = ({ key }: NamedModel): boolean => ['best', 'last_1', 'ema'].includes(key);
  return [models.filter(isUrgent), ...models.filter((model) => !isUrgent(model)).map((model) => [model])];
}

export function entriesOf(
  models: readonly NamedModel[],
  checkpoints: Checkpoints,
  exporter: Exporter,
): Manifest['models'] {
  const entryOf = (model: NamedModel): ModelEntry => ({
    round: model.round,
    score: model.score,
    threshold: model.threshold,
    checkpoint: checkpointName(model.round, model),
    frozen_weights: checkpoints.frozenFileOf(model.round),
    ...exporter.standingOf(model),
    ema: !model.ema && checkpoints.hasAverage(model.round) ? checkpointName(model.round, { ema: true }) : undefined,
  });
  return Object.fromEntries(models.map((model) => [model.key, entryOf(model)]));
}

/** The saved rounds that are neither named nor needed. */
export function spareRounds(
  progress: Progress | undefined,
  saved: readonly number[],
  named: ReadonlySet<number>,
): number[] {
  if (!progress) return [];
  // The checkpoint before the newest, and its best, are what a damaged one falls back to.
  const [, ...older] = saved.filter((round) => round < progress.record.round);
  return older.filter((round) => !named.has(round) && round !== progress.earlier_best);
}

/** What a manifest says of its models, as the folder that holds its own under `subfolder` says it. */
export function seenFromAbove(
  manifest: Manifest,
  subfolder: string,
): Pick<Manifest, 'best_by' | 'default_model' | 'positive_class' | 'label_dict' | 'models'> {
  const moved = <T extends null | undefined>(path: string | T): string | T =>
    typeof path === 'string' ? `${subfolder}/${path}` : path;
  const entries = Object.entries(manifest.models).map(([key, entry]): [string, ModelEntry] => [
    key,
    {
      ...entry,
      checkpoint: `${subfolder}/${entry.checkpoint}`,
      frozen_weights: moved(entry.frozen_weights),
      onnx: moved(entry.onnx),
      inference_config: moved(entry.inference_config),
      ema: moved(entry.ema),
    },
  ]);
  const { best_by, default_model, positive_class } = manifest;
  return {
    best_by,
    default_model,
    positive_class,
    label_dict: moved(manifest.label_dict),
    models: Object.fromEntries(entries),
  };
}
