import {
  readTensorFile,
  writeTensorFile,
  type ExtraData,
  type JsonObject,
  type TensorFileKind,
  type Tensors,
} from '#core';
import { RoundStateHeader } from '../generated/entente/v1/model.js';
import { decodeExtra, decodeJsonObject, encodeExtra } from '../wire/model-codec.js';
import { decodeSpecs, encodeIndex } from '../wire/tensor-codec.js';

const ROUND_STATE: TensorFileKind = { magic: 'ENTENTES', version: 1, noun: 'round state', code: 'folder' };

/** What a party carries from one round to the next. */
export interface RoundState {
  readonly optimizerState: Tensors;
  readonly extra: ExtraData;
  /** What compression has so far left out of the uploads. */
  readonly residual: Tensors;
  /** The party's own weights for the personal layers. */
  readonly personal: Tensors;
  readonly summary: JsonObject;
}

export async function writeRoundState(path: string, state: RoundState): Promise<void> {
  const { optimizerState, extra, residual, personal, summary } = state;
  const header = RoundStateHeader.encode({
    optimizerState: encodeIndex(optimizerState),
    extra: encodeExtra(extra),
    residual: encodeIndex(residual),
    personal: encodeIndex(personal),
    summaryJson: JSON.stringify(summary),
  });
  await writeTensorFile(path, ROUND_STATE, header.finish(), [optimizerState, extra.tensors, residual, personal]);
}

export function readRoundState(path: string): Promise<RoundState> {
  return readTensorFile(path, ROUND_STATE, async (bytes, read) => {
    const header = RoundStateHeader.decode(bytes);
    const { specs, values } = decodeExtra(header.extra);
    return {
      optimizerState: await read(decodeSpecs(header.optimizerState)),
      extra: { tensors: await read(specs), values },
      residual: await read(decodeSpecs(header.residual)),
      personal: await read(decodeSpecs(header.personal)),
      summary: decodeJsonObject(header.summaryJson, 'summary'),
    };
  });
}
