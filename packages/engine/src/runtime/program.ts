import type * as ort from 'onnxruntime-node';
import { EntenteError, formatShape, messageOf, type Tensor, type Tensors } from '#core';
import type { Encoded, Port } from '../onnx/encode.js';
import type { Lease } from './shared-sessions.js';

/** A compiled graph. */
export interface Program {
  /** Runs it. Tensors that it does not need are ignored. It blocks the thread until it is done. */
  run(inputs: Tensors): Promise<Tensors>;
  /** Frees its memory now, rather than when the runtime closes. */
  release(): Promise<void>;
}

export class Session implements Program {
  readonly #ports: Omit<Encoded, 'bytes'>;

  constructor(
    private readonly library: typeof ort,
    private readonly session: Lease,
    { inputs, outputs }: Encoded,
    private readonly live: Set<Program>,
  ) {
    this.#ports = { inputs, outputs };
    live.add(this);
  }

  async run(inputs: Tensors): Promise<Tensors> {
    const feeds: Record<string, ort.Tensor> = {};
    for (const port of this.#ports.inputs) {
      const { dtype, data, shape } = checked(port, inputs.get(port.name));
      feeds[port.wire] = new this.library.Tensor(dtype, data, shape);
    }
    const results = await this.session.run(feeds, { logSeverityLevel: 4 }).catch((error: unknown) => {
      throw explained(error);
    });
    return new Map(
      this.#ports.outputs.map(({ name, wire }) => {
        const { type, dims, data } = results[wire]!;
        return [name, { dtype: type, shape: dims, data } as Tensor];
      }),
    );
  }

  async release(): Promise<void> {
    if (this.live.delete(this)) await this.session.release();
  }
}

function checked({ name, dtype, shape }: Port, tensor: Tensor | undefined): Tensor {
  const fits = (length: number | string, axis: number): boolean =>
    typeof length === 'string' || length === tensor?.shape[axis];
  if (tensor?.dtype === dtype && tensor.shape.length === shape.length && shape.every(fits)) return tensor;
  const given = tensor ? `${tensor.dtype} ${formatShape(tensor.shape)}` : 'nothing';
  throw new EntenteError(
    'plugin',
    `The graph's input "${name}" is ${dtype} [${shape.join(', ')}], but it was fed ${given}. Feed it a tensor of that type and shape.`,
  );
}

export function explained(error: unknown): EntenteError {
  // The runtime's own words hold the value, and this message may reach the server.
  if (/out of (data bounds|range)/i.test(messageOf(error))) {
    return new EntenteError(
      'data',
      'A value in the data is outside the table that an Embedding looks it up in. Use whole numbers from 0 to num_embeddings - 1, or raise num_embeddings.',
    );
  }
  const message = `ONNX Runtime could not run the net: ${messageOf(error).trim()} If memory ran out, lower trainer.batch_size.`;
  return new EntenteError('failed', message, { cause: error });
}
