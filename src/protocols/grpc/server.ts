import {
  createSecureServer,
  createServer,
  type IncomingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from "node:http2";
import type { Server, Socket } from "node:net";
import { invalidArgument, NesoError, quote } from "../../core/error.js";
import { streamTableRenewer } from "../../platform/http2-garbage.js";
import { noteRefusedCall } from "../../platform/short-pauses.js";
import { systemClock } from "../../platform/system-clock.js";
import type { GrpcKeepalive } from "../access/options.js";
import {
  CROWDED_IDLE_MS,
  connectionEvent,
  type Endpoint,
  type Listener,
  listen,
  type ProtocolContext,
} from "../listener.js";
import { checkOrigin } from "../origin.js";
import { settingsMethods } from "../settings/grpc-methods.js";
import { sharedMemoryMethods } from "../shared-memory/grpc-methods.js";
import { type CallContext, GrpcCall } from "./call.js";
import { GrpcConnection } from "./connection.js";
import { healthService } from "./health-service.js";
import { inferenceService } from "./inference-service.js";
import type { LongCall, Method } from "./method.js";
import { Pacer } from "./pacer.js";
import { reflectionService } from "./reflection-service.js";

const MAX_STREAMS_PER_CONNECTION = 4096;
/** As for the headers of HTTP/1. */
const MAX_METADATA_BYTES = 16 << 10;

// HTTP/2's default windows and frames are 64 KB and 16 KB, which would cut an image into dozens of turns.
const STREAM_WINDOW = 4 << 20;
const CONNECTION_WINDOW = 32 << 20;
const MAX_FRAME = 4 << 20;

/** Node counts unsent replies against this, in megabytes, and its default of 10 would reset good calls. */
const MAX_SESSION_MEMORY_MB = 1024;

const SETTINGS = {
  maxSessionMemory: MAX_SESSION_MEMORY_MB,
  settings: {
    initialWindowSize: STREAM_WINDOW,
    maxFrameSize: MAX_FRAME,
    maxConcurrentStreams: MAX_STREAMS_PER_CONNECTION,
  },
};

/** HTTP/2's own setting would bind only a client that has acknowledged it. */
function checkMetadataSize(rawHeaders: readonly string[]): void {
  let bytes = 0;
  for (const text of rawHeaders) bytes += text.length;
  if (bytes > MAX_METADATA_BYTES)
    throw invalidArgument(`metadata of ${bytes} bytes exceeds the limit of ${MAX_METADATA_BYTES}`);
}

export function grpcMethods(context: ProtocolContext, longCalls: Set<LongCall>): Method[] {
  return [
    ...inferenceService(context, longCalls),
    ...settingsMethods(context),
    ...sharedMemoryMethods(context.regions),
    ...healthService(context.engine, longCalls),
    ...reflectionService(longCalls),
  ];
}

export function serveGrpc(
  endpoint: Endpoint,
  context: ProtocolContext & Omit<CallContext, "refused">,
  keepalive: GrpcKeepalive,
): Promise<Listener> {
  const { log, gate } = context;
  const { certificate, timeouts, reusePort } = gate;
  const longCalls = new Set<LongCall>();
  const methods = new Map(grpcMethods(context, longCalls).map((method) => [method.path, method]));
  const server = certificate
    ? certificate.serve((tls) => createSecureServer({ ...SETTINGS, ...tls }), timeouts.greetingMs)
    : createServer(SETTINGS);
  const pacer = new Pacer(systemClock);
  const callContext: CallContext = {
    ...context,
    refused() {
      pacer.noteRefusal();
      noteRefusedCall();
    },
  };

  function take(
    connection: GrpcConnection,
    stream: ServerHttp2Stream,
    headers: IncomingHttpHeaders,
    _flags: number,
    rawHeaders: readonly string[] = [],
  ): void {
    const call = new GrpcCall(stream, headers, callContext);
    try {
      call.checkProtocol();
      checkMetadataSize(rawHeaders);
      if (headers.origin !== undefined)
        checkOrigin(headers.origin, headers[":authority"], context.corsOrigins);
      const method = methods.get(headers[":path"]!);
      if (!method) throw new NesoError("unsupported", `there is no method ${quote(headers[":path"] ?? "")}`);
      call.admit(method.category);
      call.start(method.open(call), connection);
      if (method.category !== "probe" && method.category !== "health") pacer.pace(call);
    } catch (thrown) {
      call.finish(thrown);
    }
  }

  const connections = new Map<ServerHttp2Session, GrpcConnection>();
  let isStopping = false;
  // A session hides its socket, but is made as soon as that has been announced.
  let newest: Socket | undefined;
  (server as Server).prependListener(connectionEvent(server), (socket: Socket) => {
    newest = socket;
  });
  (server as Server).on("session", (session: ServerHttp2Session) => {
    const socket = newest!;
    const connection = new GrpcConnection(session, () => socket.destroy(), keepalive, timeouts);
    connections.set(session, connection);
    session.once("close", () => connections.delete(session));
    session.setLocalWindowSize(CONNECTION_WINDOW);
    session.on("stream", take.bind(undefined, connection));
    session.on("stream", streamTableRenewer(session));
    // Its handshake began before the port closed.
    if (isStopping) session.close();
  });

  const sweep = (now: number, isCrowded: boolean) => {
    const idleMs = Math.min(timeouts.idleMs, isCrowded ? CROWDED_IDLE_MS : Infinity);
    for (const connection of connections.values()) connection.sweep(now, idleMs);
  };
  const stopTaking = () => {
    isStopping = true;
    for (const call of [...longCalls]) call.stop();
    for (const session of connections.keys()) session.close();
  };
  return listen(server, endpoint, {
    flag: "--grpc-port",
    log,
    reusePort,
    sweep,
    sweepMs: timeouts.sweepMs,
    stopTaking,
  });
}
