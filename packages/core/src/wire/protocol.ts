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

/** The generated encoder copies a payload three times. A field may follow the others, so this appends it in one. */
function serializer<T extends { payload: Uint8Array }>(type: { encode(frame: T): BinaryWriter }) {
  return (frame: T): Buffer => {
    const writer = type.encode({ ...frame, payload: NO_BYTES });
    if (frame.payload.length > 0) writer.tag(PAYLOAD_FIELD, WireType.LengthDelimited).uint32(frame.payload.length);
    return Buffer.concat([writer.finish(), frame.payload]);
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
