import { type AddressInfo, Server, type Socket } from "node:net";
import { TLSSocket, Server as TlsServer } from "node:tls";
import type { ByteBudget } from "../core/byte-budget.js";
import { messageOf, NesoError, toNesoError } from "../core/error.js";
import type { Log } from "../core/log.js";
import type { Engine } from "../engine/engine.js";
import type { Tracer } from "../telemetry/tracing/tracer.js";
import type { Regions } from "./shared-memory/regions.js";

/** What every protocol is handed. */
export interface ProtocolContext {
  readonly engine: Engine;
  readonly log: Log;
  readonly tracer: Tracer;
  /** Bounds the bytes of requests that have begun to arrive but have not reached a queue. */
  readonly receiveBudget: ByteBudget;
  readonly corsOrigins: readonly string[];
  readonly regions: Regions;
}

export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

export interface Listener {
  /** As `host:port`, with the port that was actually bound. */
  readonly address: string;
  readonly isLoopback: boolean;
  /** Asks clients to reconnect after their next reply, where closing an idle connection could fail a request. */
  shed(): void;
  /** Refuses new connections, and resolves once the open ones have been answered and closed. */
  drain(): Promise<void>;
  /** Closes the port, and drops whatever is still open. */
  abort(): void;
}

export const MAX_CONNECTIONS = 16_384;
/** Above this many, idle connections are not left to keep new ones out. */
const CROWD = MAX_CONNECTIONS * 0.9;
export const CROWDED_IDLE_MS = 10_000;
const ACCEPT_BACKLOG = 4096;
const TCP_KEEPALIVE_MS = 60_000;
const DRAIN_INTERVAL_MS = 20;
/** How long a silent client gets to close its side. Closing ours sooner could cut off what it is reading. */
const LINGER_MS = 1000;

const BIND_FAULTS: Record<string, string> = {
  EADDRINUSE: "the port is in use",
  EACCES: "permission denied",
  EADDRNOTAVAIL: "this machine has no such address",
  ENOTFOUND: "the host name is unknown",
};

function formatAddress(host: string, port: number): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

interface Protocol {
  /** Named if the port is taken. */
  readonly flag: string;
  readonly log: Log;
  readonly reusePort: boolean;
  /** Closes connections that have been idle or stalled for too long. It is called every `sweepMs`. */
  sweep(now: number, isCrowded: boolean): void;
  readonly sweepMs: number;
  /** gRPC needs none: its goodbye tells the client which calls to send again. */
  shed?(): void;
  /** Tells the protocol to finish its open connections. */
  stopTaking(): void;
  /** Called again and again after that, for a protocol whose connections do not all end by themselves. */
  closeIdle?(sockets: readonly Socket[]): void;
}

async function drain(server: Server, sockets: ReadonlySet<Socket>, protocol: Protocol): Promise<void> {
  const lastHeard = new Map<Socket, { bytesRead: number; at: number }>();
  const hasLingered = (socket: Socket): boolean => {
    const { bytesRead } = socket;
    const heard = lastHeard.get(socket);
    if (heard?.bytesRead === bytesRead) return performance.now() - heard.at > LINGER_MS;
    lastHeard.set(socket, { bytesRead, at: performance.now() });
    return false;
  };
  const sweep = () => {
    protocol.closeIdle?.([...sockets]);
    for (const socket of sockets) {
      // Node would wait for a client that has never spoken, and for one that never answers our goodbye.
      const isSilent = socket.bytesRead === 0;
      // Under TLS, one that is in its handshake or just out of it is about to speak.
      const isStarting = server instanceof TlsServer && (socket instanceof TLSSocket ? isSilent : !isSilent);
      if (isStarting || socket.writableFinished ? hasLingered(socket) : isSilent) socket.destroy();
    }
  };
  protocol.stopTaking();
  // An HTTP server's own `close` would also drop the replies that are still being sent.
  const closed = new Promise((resolve) => Server.prototype.close.call(server, resolve));
  const sweeping = setInterval(sweep, DRAIN_INTERVAL_MS);
  sweep();
  await closed;
  clearInterval(sweeping);
  // That one also stops the server's timers.
  server.close();
}

/** Under TLS, the socket that was accepted gives its place to the secure one when the handshake ends. */
function trackSockets(server: Server): Set<Socket> {
  const sockets = new Set<Socket>();
  const track = (socket: Socket) => {
    sockets.add(socket);
    socket.on("close", () => sockets.delete(socket));
  };
  server.prependListener("connection", (socket: Socket) =>
    track(socket.setKeepAlive(true, TCP_KEEPALIVE_MS)),
  );
  if (!(server instanceof TlsServer)) return sockets;

  const accepted = new Map<string, Socket>();
  const endsOf = (socket: Socket) => `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}`;
  server.prependListener("connection", (socket: Socket) => {
    const ends = endsOf(socket);
    accepted.set(ends, socket);
    socket.once("close", () => accepted.get(ends) === socket && accepted.delete(ends));
  });
  server.prependListener("secureConnection", (socket) => {
    sockets.delete(accepted.get(endsOf(socket))!);
    track(socket);
  });
  return sockets;
}

async function bind(server: Server, { host, port }: Endpoint, reusePort: boolean): Promise<void> {
  const place = reusePort
    ? { fd: await (await import("../platform/shared-port.js")).bindSharedPort(host, port) }
    : { host, port };
  await new Promise<void>((resolve, reject) =>
    server.once("error", reject).listen(place, ACCEPT_BACKLOG, resolve),
  );
}

/** The event with the socket that a protocol reads and writes. */
export function connectionEvent(server: Server): "connection" | "secureConnection" {
  return server instanceof TlsServer ? "secureConnection" : "connection";
}

export async function listen(
  server: Server,
  { host, port }: Endpoint,
  protocol: Protocol,
): Promise<Listener> {
  const { flag, log } = protocol;
  const sockets = trackSockets(server);
  server.maxConnections = MAX_CONNECTIONS;

  await bind(server, { host, port }, protocol.reusePort).catch((error: NodeJS.ErrnoException) => {
    const fault = BIND_FAULTS[error.code ?? ""] ?? error.message;
    throw new NesoError("unavailable", `cannot listen on ${formatAddress(host, port)} (${flag}): ${fault}`);
  });
  // Running out of file descriptors fails one accept, not the server.
  server.on("error", (error) => log.error(`cannot accept a connection: ${error.message}`));

  const sweep = () => server.getConnections((_, count) => protocol.sweep(performance.now(), count > CROWD));
  const sweeping = setInterval(sweep, protocol.sweepMs).unref();
  server.once("close", () => clearInterval(sweeping));

  const bound = server.address() as AddressInfo;
  return {
    address: formatAddress(bound.address, bound.port),
    isLoopback: /^((::ffff:)?127\.|::1$)/.test(bound.address),
    shed: () => protocol.shed?.(),
    drain: () => drain(server, sockets, protocol),
    abort() {
      if (server.listening) server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

/** The error to tell the client. One that we did not mean to throw is also logged, with its stack. */
export function errorForClient(thrown: unknown, log: Log): NesoError {
  if (!(thrown instanceof NesoError)) {
    log.error(`unexpected error: ${thrown instanceof Error ? thrown.stack : messageOf(thrown)}`);
  }
  return toNesoError(thrown);
}

export function notBuilt(feature: string): NesoError {
  return new NesoError("unsupported", `${feature} is not supported yet`);
}
