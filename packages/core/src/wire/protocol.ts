import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { FederationServiceService, SessionRequest, SessionResponse } from '../generated/entente/v1/federation.js';

/** The protocol versions that this release speaks. Two peers use the newest that they share. */
export const PROTOCOL = { oldest: 1, newest: 1 } as const;

/** Tensors travel in chunks, so this bounds only jobs, schemas and lists of names. */
const LARGEST_MESSAGE_BYTES = 16 << 20;

/** For the gRPC server and for channels alike. */
export const GRPC_OPTIONS = {
  'grpc.max_receive_message_length': LARGEST_MESSAGE_BYTES,
  'grpc-node.flow_control_window': 4 << 20,
  'grpc.enable_channelz': 0,
  // Retries would keep a copy of everything sent.
  'grpc.enable_retries': 0,
} as const;

export const NO_BYTES = new Uint8Array(0);
const PAYLOAD_FIELD = 15;

/** What the frames of both directions share. */
export interface Frame<Message> {
  readonly message?: Message | undefined;
  readonly more: boolean;
  readonly payload: Uint8Array;
  /** Space to encode the frame in, which is not sent. Fresh megabytes cost more than the copy into them. */
  readonly scratch?: Buffer | undefined;
}

/** The generated encoder copies a payload three times. A field may follow the others, so this appends it in one. */
function serializer<T extends Frame<unknown>>(type: { encode(frame: T): BinaryWriter }) {
  return (frame: T): Buffer => {
    const { payload, scratch } = frame;
    const writer = type.encode({ ...frame, payload: NO_BYTES });
    if (payload.length > 0) writer.tag(PAYLOAD_FIELD, WireType.LengthDelimited).uint32(payload.length);
    const head = writer.finish();
    const length = head.length + payload.length;
    const bytes = scratch && scratch.length >= length ? scratch.subarray(0, length) : Buffer.allocUnsafe(length);
    bytes.set(head);
    bytes.set(payload, head.length);
    return bytes;
  };
}

/** `entente.v1.FederationService`, for grpc-js. */
export const FEDERATION_SERVICE = {
  session: {
    ...FederationServiceService.session,
    requestSerialize: serializer<SessionRequest>(SessionRequest),
    responseSerialize: serializer<SessionResponse>(SessionResponse),
  },
};

/** The name of the one tensor in a result that is a list of numbers to add up. */
export const TOTALS = 'totals';
