import { createServer, type ServerResponse } from "node:http";
import { createServer as createSecureServer } from "node:https";
import type { Server, Socket } from "node:net";
import type { Gate } from "../access/access.js";
import {
  CROWDED_IDLE_MS,
  connectionEvent,
  type Endpoint,
  type Listener,
  listen,
  type ProtocolContext,
} from "../listener.js";
import { checkOrigin, isListedOrigin } from "../origin.js";
import { Connection } from "./connection.js";
import { type ErrorBody, Exchange, type ExchangeContext } from "./exchange.js";
import { Incoming } from "./incoming.js";
import { letProbesPassCrowds } from "./lobby.js";

/** What it throws, or rejects with, becomes the reply. */
export type Handler = (exchange: Exchange) => void | Promise<void>;

/** Without it, a browser asks again every five seconds. */
const PREFLIGHT_LIFETIME_SECS = "600";

/** True if the request was a browser's preflight, which this has answered. */
function admitBrowser(exchange: Exchange, origin: string): boolean {
  exchange.extraHeaders = [
    ...["Access-Control-Allow-Origin", origin],
    ...["Access-Control-Expose-Headers", "Inference-Header-Content-Length, Retry-After"],
    ...["Vary", "Origin"],
  ];
  if (exchange.method !== "OPTIONS") return false;
  const asked = exchange.headers["access-control-request-headers"] ?? "";
  exchange.reply(
    200,
    [
      ...["Access-Control-Allow-Methods", "GET, POST"],
      ...["Access-Control-Allow-Headers", asked],
      ...["Access-Control-Max-Age", PREFLIGHT_LIFETIME_SECS],
    ],
    [],
  );
  return true;
}

export function serveHttp(
  handle: Handler,
  endpoint: Endpoint,
  flag: string,
  { log, tracer, receiveBudget, corsOrigins, gate }: ProtocolContext & { readonly gate: Gate },
  errorBody: ErrorBody,
): Promise<Listener> {
  const context: ExchangeContext = { log, tracer, receiveBudget, errorBody, gate, closing: false };
  const connections = new Map<Socket, Connection>();
  const { certificate, timeouts, reusePort } = gate;
  const isGuarded = gate.hasKeys || certificate !== undefined;
  const settings = {
    IncomingMessage: Incoming,
    // Node's own limit on idleness costs a timer and a header in every reply, so connections are swept instead.
    keepAliveTimeout: 0,
    headersTimeout: timeouts.greetingMs,
    requestTimeout: timeouts.transferMs,
    connectionsCheckingInterval: timeouts.sweepMs,
    noDelay: true,
  };
  const listener = (request: Incoming, response: ServerResponse) => {
    const exchange = new Exchange(request, response, connections.get(request.socket)!, context);
    try {
      const { origin, host } = exchange.headers;
      if (origin !== undefined) {
        checkOrigin(origin, host, corsOrigins, isGuarded);
        if (isListedOrigin(origin, corsOrigins) && admitBrowser(exchange, origin)) return;
      }
      handle(exchange)?.catch((thrown: unknown) => exchange.fail(thrown));
    } catch (thrown) {
      exchange.fail(thrown);
    }
  };
  const server = certificate
    ? certificate.serve(
        (tls) => createSecureServer({ ...settings, ...tls }, listener),
        timeouts.greetingMs,
        gate.letsProbesIn,
      )
    : createServer(settings, listener);
  (server as Server).on(connectionEvent(server), (socket: Socket) => {
    connections.set(socket, new Connection(socket));
    socket.on("close", () => connections.delete(socket));
  });
  if (!certificate) server.once("listening", () => letProbesPassCrowds(server));

  const sweep = (now: number, isCrowded: boolean) => {
    const idleMs = Math.min(timeouts.idleMs, isCrowded ? CROWDED_IDLE_MS : Infinity);
    for (const connection of connections.values()) connection.sweep(now, idleMs, timeouts.transferMs);
  };
  const stopTaking = () => {
    context.closing = true;
  };
  const closeIdle = (sockets: readonly Socket[]) => {
    // Node counts a connection as idle once its reply is complete, even if most of that is still unsent.
    if (sockets.every((socket) => socket.writableLength === 0)) server.closeIdleConnections();
  };
  return listen(server, endpoint, {
    flag,
    log,
    reusePort,
    sweep,
    sweepMs: timeouts.sweepMs,
    shed: stopTaking,
    stopTaking,
    closeIdle,
  });
}
