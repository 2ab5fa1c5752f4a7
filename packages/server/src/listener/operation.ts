import {
  status,
  type handleBidiStreamingCall,
  type MethodDefinition,
  type Server,
  type ServiceDefinition,
} from '@grpc/grpc-js';
import { messageOf } from '#core';

const SERVICE = 'entente.v1.FederationService';
/** The two are the same on the wire. */
const REFLECTION_VERSIONS = ['v1', 'v1alpha'];

/** The standard services that tools such as grpcurl and Kubernetes expect. */
export interface Operation {
  addHealth(server: Server): void;
  addReflection(server: Server): void;
  /** Tells health checks and their watchers that the server is going away. */
  stopServing(): void;
}

interface Reflection {
  readonly method: MethodDefinition<unknown, unknown>;
  readonly handle: handleBidiStreamingCall<unknown, unknown>;
}

async function loadReflection(paths: readonly string[]): Promise<Reflection> {
  const [{ ReflectionService }, { describeFiles }] = await Promise.all([
    import('@grpc/reflection'),
    import('./descriptors.js'),
  ]);
  const described = { all: { fileDescriptorProtos: describeFiles(paths) } };
  const versions: Reflection[] = [];
  new ReflectionService(described as unknown as ConstructorParameters<typeof ReflectionService>[0]).addToServer({
    addService: (service: ServiceDefinition, handlers) =>
      versions.push({
        method: service.ServerReflectionInfo!,
        handle: handlers.ServerReflectionInfo as Reflection['handle'],
      }),
  });
  return versions[0]!;
}

/** Reflection is slow to load and seldom used, so it loads at its first call. No message is read before that. */
function addReflection(server: Server, paths: readonly string[]): void {
  let loading: Promise<Reflection> | undefined;
  let loaded: Reflection;
  const handle: Reflection['handle'] = (call) => {
    (loading ??= loadReflection(paths)).then(
      (reflection) => (loaded = reflection).handle(call),
      (error: unknown) => call.emit('error', { code: status.INTERNAL, details: messageOf(error) }),
    );
  };
  for (const version of REFLECTION_VERSIONS) {
    server.register(
      `/grpc.reflection.${version}.ServerReflection/ServerReflectionInfo`,
      handle,
      (response) => loaded.method.responseSerialize(response),
      (bytes) => loaded.method.requestDeserialize(bytes),
      'bidi',
    );
  }
}

/** Sets the services up. `files` are those to describe, under proto/entente/v1. */
export async function loadOperation(files: readonly string[]): Promise<Operation> {
  const { HealthImplementation, protoPath } = await import('grpc-health-check');
  const health = new HealthImplementation({ '': 'SERVING', [SERVICE]: 'SERVING' });
  return {
    addHealth: (server) => health.addToServer(server),
    addReflection: (server) => addReflection(server, [...files.map((file) => `entente/v1/${file}`), protoPath]),
    stopServing() {
      for (const service of ['', SERVICE]) health.setStatus(service, 'NOT_SERVING');
    },
  };
}
