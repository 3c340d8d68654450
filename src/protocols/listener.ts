import type { AddressInfo, Server, Socket } from "node:net";
import type { ByteBudget } from "../core/byte-budget.js";
import { messageOf, NesoError, toNesoError } from "../core/error.js";
import type { Log } from "../core/log.js";
import type { Engine } from "../engine/engine.js";

/** What every protocol is handed. */
export interface ProtocolContext {
  readonly engine: Engine;
  readonly log: Log;
  /** Bounds the bytes of requests that have begun to arrive but have not reached a queue. */
  readonly receiveBudget: ByteBudget;
  readonly corsOrigins: readonly string[];
}

export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

export interface Listener {
  /** As `host:port`, with the port that was actually bound. */
  readonly address: string;
  /** Refuses new connections, and resolves once the open ones have been answered and closed. */
  drain(): Promise<void>;
  /** Closes the port, and drops whatever is still open. */
  abort(): void;
}

export const MAX_CONNECTIONS = 16_384;
const ACCEPT_BACKLOG = 4096;
const TCP_KEEPALIVE_MS = 60_000;

const BIND_FAULTS: Record<string, string> = {
  EADDRINUSE: "the port is in use",
  EACCES: "permission denied",
  EADDRNOTAVAIL: "this machine has no such address",
  ENOTFOUND: "the host name is unknown",
};

function formatAddress(host: string, port: number): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** `stopTaking` tells the protocol to finish its open connections. `flag` is named if the port is taken. */
export async function listen(
  server: Server,
  { host, port }: Endpoint,
  { flag, log, stopTaking }: { flag: string; log: Log; stopTaking: () => void },
): Promise<Listener> {
  const sockets = new Set<Socket>();
  server.maxConnections = MAX_CONNECTIONS;
  server.prependListener("connection", (socket: Socket) => {
    sockets.add(socket);
    socket.setKeepAlive(true, TCP_KEEPALIVE_MS);
    socket.once("close", () => sockets.delete(socket));
  });

  await new Promise<void>((resolve, reject) => {
    server.once("error", reject).listen({ host, port, backlog: ACCEPT_BACKLOG }, resolve);
  }).catch((error: NodeJS.ErrnoException) => {
    const fault = BIND_FAULTS[error.code ?? ""] ?? error.message;
    throw new NesoError("unavailable", `cannot listen on ${formatAddress(host, port)} (${flag}): ${fault}`);
  });
  // Running out of file descriptors fails one accept, not the server.
  server.on("error", (error) => log.error(`cannot accept a connection: ${error.message}`));

  const bound = server.address() as AddressInfo;
  return {
    address: formatAddress(bound.address, bound.port),
    drain: () =>
      new Promise((resolve) => {
        stopTaking();
        server.close(() => resolve());
        // Node counts a connection that has not yet sent a byte as busy.
        for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
      }),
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
