import { fileURLToPath } from 'node:url';
import type { Server } from '@grpc/grpc-js';

const SERVICE = 'entente.v1.FederationService';
// The same from the source and from the build.
const PROTO_FOLDER = fileURLToPath(new URL('../../../../proto', import.meta.url));

/** The standard services that tools such as grpcurl and Kubernetes expect. */
export interface Operation {
  addHealth(server: Server): void;
  addReflection(server: Server): void;
  /** Tells health checks and their watchers that the server is going away. */
  stopServing(): void;
}

/** Loads the services. `files` are those to describe, under proto/entente/v1. */
export async function loadOperation(files: readonly string[]): Promise<Operation> {
  const [{ HealthImplementation, protoPath }, { ReflectionService }, { loadSync }] = await Promise.all([
    import('grpc-health-check'),
    import('@grpc/reflection'),
    import('@grpc/proto-loader'),
  ]);
  const health = new HealthImplementation({ '': 'SERVING', [SERVICE]: 'SERVING' });
  const paths = [...files.map((file) => `entente/v1/${file}`), protoPath];
  const reflection = new ReflectionService(loadSync(paths, { includeDirs: [PROTO_FOLDER], keepCase: true }));
  return {
    addHealth: (server) => health.addToServer(server),
    addReflection: (server) => reflection.addToServer(server),
    stopServing() {
      for (const service of ['', SERVICE]) health.setStatus(service, 'NOT_SERVING');
    },
  };
}
