import { COMPRESSION_LEVELS } from "./grpc/compression.js";
import { serveGrpc } from "./grpc/server.js";
import type { HttpContext } from "./http/infer.js";
import { createRouter } from "./http/router.js";
import { inferenceRoutes, metricsRoutes } from "./http/routes.js";
import { serveHttp } from "./http/server.js";
import type { Endpoint, Listener } from "./listener.js";

export type Service = "http" | "grpc" | "metrics";

export interface ListenOptions extends HttpContext {
  readonly endpoints: Readonly<Record<Service, Endpoint | false>>;
  readonly grpcCompression: keyof typeof COMPRESSION_LEVELS;
}

/** Triton's words, which start-up scripts wait for. */
const SERVICE_NAMES: Record<Service, string> = {
  grpc: "GRPCInferenceService",
  http: "HTTPService",
  metrics: "Metrics Service",
};

async function open(service: Service, endpoint: Endpoint, options: ListenOptions): Promise<Listener> {
  if (service === "grpc") {
    return serveGrpc(endpoint, { ...options, compressionLevel: COMPRESSION_LEVELS[options.grpcCompression] });
  }
  const routes = service === "http" ? inferenceRoutes(options) : metricsRoutes(options.engine);
  return serveHttp(createRouter(routes), endpoint, `--${service}-port`, options);
}

/** Opens every listener, or none. */
export async function listenAll(options: ListenOptions): Promise<Map<Service, Listener>> {
  const listeners = new Map<Service, Listener>();
  try {
    for (const service of Object.keys(SERVICE_NAMES) as Service[]) {
      const endpoint = options.endpoints[service];
      if (endpoint) listeners.set(service, await open(service, endpoint, options));
    }
  } catch (error) {
    await Promise.all([...listeners.values()].map((listener) => listener.drain()));
    throw error;
  }
  for (const [service, { address }] of listeners)
    options.log.info(`Started ${SERVICE_NAMES[service]} at ${address}`);
  return listeners;
}
