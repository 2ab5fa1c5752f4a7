import { join } from 'node:path';
import { z } from 'zod';
import { isRecord, JsonFormat, namesIn, type ModelMeta, type TensorSpec } from '#core';

// A run folder keeps its models for other programs as exports/round-000001.onnx.
export const EXPORTS = 'exports';

export function exportName(round: number, { ema = false } = {}): string {
  return `${EXPORTS}/round-${String(round).padStart(6, '0')}${ema ? '.ema' : ''}.onnx`;
}

/** The rounds that `folder` holds an export of, newest first. */
export async function exportedRounds(folder: string): Promise<number[]> {
  const names = await namesIn(join(folder, EXPORTS));
  const rounds = names.flatMap((name) => /^round-(\d+)(?:\.ema)?\.onnx$/.exec(name)?.[1] ?? []).map(Number);
  return [...new Set(rounds)].sort((a, b) => b - a);
}

/** `model.json`: what a checkpoint has beside its weights, so that an export can stand in for one that was deleted. */
export const MODEL_FILE = 'model.json';
export const modelFile = new JsonFormat(
  1,
  z.object({
    entente_version: z.string(),
    meta: z.custom<ModelMeta>(isRecord),
    tensors: z.array(z.custom<TensorSpec>(isRecord)).readonly(),
  }),
);
