// Calls over a fixed number of HTTP/2 connections, which are used in turn.
import {
  type ClientHttp2Session,
  connect,
  constants,
  type IncomingHttpHeaders,
  type OutgoingHttpHeaders,
} from "node:http2";
import { unescape as percentDecode } from "node:querystring";
import type { InferRequest, InferResponse } from "../core/request.js";
import { decodeStreamResponses, decodeUnaryResponses, frameInferRequest } from "./grpc-messages.js";
import { type Address, formatAuthority, type Reply, type Send, type Sender } from "./sender.js";

const SERVICE = "/inference.GRPCInferenceService";
const KINDS: Readonly<Record<string, Reply["kind"]>> = { 0: "ok", 4: "timeout", 8: "refused", 14: "refused" };
const WINDOW = 4 << 20;
/** Node's default of 10 resets calls when thousands are open. */
const MAX_SESSION_MEMORY_MB = 1024;

export interface GrpcSenderOptions extends Address {
  readonly connections: number;
  /** On all connections together. */
  readonly maxOpenCalls: number;
}

type Decode = (chunks: readonly Buffer[]) => InferResponse[];

export class GrpcSender implements Sender {
  readonly #options: GrpcSenderOptions;
  readonly #sessions: ClientHttp2Session[] = [];
  #turn = 0;
  #openCalls = 0;

  constructor(options: GrpcSenderOptions) {
    this.#options = options;
  }

  prepare(request: InferRequest, metadata: OutgoingHttpHeaders = {}): Send {
    return this.prepareCall(
      `${SERVICE}/ModelInfer`,
      frameInferRequest(request),
      metadata,
      decodeUnaryResponses,
    );
  }

  /** One stream that carries all the requests, and ends with their last response or their first error. */
  prepareStream(requests: readonly InferRequest[], metadata: OutgoingHttpHeaders = {}): Send {
    const frames = Buffer.concat(requests.map(frameInferRequest));
    const headers = { ...metadata, triton_grpc_error: "true" };
    return this.prepareCall(`${SERVICE}/ModelStreamInfer`, frames, headers, decodeStreamResponses);
  }

  prepareCall(
    path: string,
    frames: Uint8Array,
    metadata: OutgoingHttpHeaders = {},
    decode: Decode = () => [],
  ): Send {
    const headers = {
      ":method": "POST",
      ":path": path,
      "content-type": "application/grpc",
      te: "trailers",
      ...metadata,
    };
    return (done) => {
      if (this.#openCalls >= this.#options.maxOpenCalls) return undefined;
      this.#openCalls++;
      const stream = this.#nextSession().request(headers);
      const chunks: Buffer[] = [];
      let ending: IncomingHttpHeaders = {};
      let fault = "the call ended with no status";
      let isOpen = true;
      const keepEnding = (received: IncomingHttpHeaders) => {
        ending = received;
      };
      const settle = (): boolean => {
        if (!isOpen) return false;
        isOpen = false;
        this.#openCalls--;
        return true;
      };
      stream.on("response", keepEnding).on("trailers", keepEnding);
      stream.on("data", (chunk: Buffer) => chunks.push(chunk));
      stream.on("error", (error) => {
        fault = error.message;
      });
      stream.on("close", () => {
        if (!settle()) return;
        const { "grpc-status": status, "grpc-message": message = "" } = ending;
        done({
          kind: status === undefined ? "disconnected" : (KINDS[String(status)] ?? "failed"),
          message: () =>
            status === undefined ? fault : `gRPC status ${status}: ${percentDecode(String(message))}`,
          responses: () => decode(chunks),
        });
      });
      stream.end(frames);
      return () => {
        if (settle()) stream.close(constants.NGHTTP2_CANCEL);
      };
    };
  }

  /** Calls that are still unanswered end as disconnected. A later call connects again. */
  close(): void {
    for (const session of this.#sessions.splice(0)) session?.destroy();
  }

  #nextSession(): ClientHttp2Session {
    const place = this.#turn++ % this.#options.connections;
    const session = this.#sessions[place];
    if (session && !session.closed && !session.destroyed) return session;
    const fresh = connect(`http://${formatAuthority(this.#options)}`, {
      maxSessionMemory: MAX_SESSION_MEMORY_MB,
      settings: { initialWindowSize: WINDOW },
    });
    fresh.on("connect", () => fresh.destroyed || fresh.setLocalWindowSize(WINDOW));
    // Each of its calls hears of the error too.
    fresh.on("error", () => {});
    this.#sessions[place] = fresh;
    return fresh;
  }
}
