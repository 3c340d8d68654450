// One gRPC call over HTTP/2. Node's stream object goes no further than this file.
import {
  constants,
  type IncomingHttpHeaders,
  type OutgoingHttpHeaders,
  type ServerHttp2Stream,
} from "node:http2";
import type { ByteBudget } from "../../core/byte-budget.js";
import { invalidArgument, NesoError, quote } from "../../core/error.js";
import type { Log } from "../../core/log.js";
import { type OwnedBytes, releaseAll, retainAll } from "../../core/owner.js";
import type { InferRequest } from "../../core/request.js";
import { CopiedReads } from "../../platform/garbage.js";
import type { Tracer } from "../../telemetry/tracing/tracer.js";
import type { Visit } from "../../telemetry/tracing/visit.js";
import { FrameReader, type FrameReceiver } from "../../wire/grpc-framing.js";
import { totalLength } from "../../wire/parts.js";
import type { Gate } from "../access/access.js";
import { ANYONE, type Caller } from "../access/caller.js";
import type { Category } from "../access/categories.js";
import { Refusal } from "../access/refusal.js";
import { errorForClient } from "../listener.js";
import { CompressionStage, compressFrame, decompressFrame, negotiate } from "./compression.js";
import type { GrpcConnection } from "./connection.js";
import { DEADLINE_EXCEEDED, encodeStatusMessage, GRPC_STATUS } from "./status.js";
import { parseTimeout } from "./timeout.js";

export interface CallContext {
  readonly log: Log;
  readonly tracer: Tracer;
  readonly receiveBudget: ByteBudget;
  /** zlib's level for replies, or 0 for none. */
  readonly compressionLevel: number;
  readonly gate: Gate;
  /** Hears of each call that ends as UNAVAILABLE. */
  refused(): void;
}

/** A method's side of a call. What `message` or `end` throws ends the call with that status. */
export interface CallHandler {
  /** The message is borrowed for this call. */
  message(message: OwnedBytes): void;
  /** The client will send no more. */
  end(): void;
  /** The call ended before the handler finished it. Nothing is called after this. */
  cancelled(): void;
  /** `send` returned false earlier, and the client has now caught up. */
  drained?(): void;
}

const REPLY_HEADERS = { ":status": 200, "content-type": "application/grpc" };
const WITH_TRAILERS = { waitForTrailers: true };
const OK = { "grpc-status": "0" };
/** A sender is asked to wait once this much is unwritten. */
const HIGH_WATER_BYTES = 1 << 20;
/** About 25 days. Node fires a longer timer at once, so a deadline beyond it counts as none. */
const LONGEST_TIMER_MS = 2 ** 31 - 2;

/** What a call without a key may send to a guarded server. A probe's message is all but empty. */
const MOST_PROBE_BYTES = 1024;
/** A last reply above this may have to wait for its client, and is timed. */
const LARGEST_UNTIMED_REPLY = 1 << 16;

function ignore(): void {}

/** Spelled out, as V8 would make a new hidden class for each of an overload's refusals that was spread. */
function trailersOnly({ "grpc-status": status, "grpc-message": message }: OutgoingHttpHeaders) {
  return {
    ":status": 200,
    "content-type": "application/grpc",
    "grpc-status": status,
    "grpc-message": message,
  };
}

export class GrpcCall implements FrameReceiver {
  readonly headers: IncomingHttpHeaders;
  /** Known before a method opens the call. */
  caller: Caller = ANYONE;
  /** Present while the access log or some tracing is on. */
  readonly visit: Visit | undefined;
  readonly #stream: ServerHttp2Stream;
  readonly #context: CallContext;
  readonly #frames: FrameReader;
  #handler: CallHandler | undefined = undefined;
  #inflating: CompressionStage | undefined = undefined;
  #deflating: CompressionStage | undefined = undefined;
  #copied: CopiedReads | undefined = undefined;
  #finished = false;
  #pauses = 0;
  #timeoutMs: number | undefined = undefined;
  #deadline: NodeJS.Timeout | undefined = undefined;
  /** Runs while a message is half received, or a large last reply unsent. */
  #transfer: NodeJS.Timeout | undefined = undefined;
  #allowance: number | undefined = undefined;

  constructor(stream: ServerHttp2Stream, headers: IncomingHttpHeaders, context: CallContext) {
    this.headers = headers;
    this.#stream = stream;
    this.#context = context;
    this.#frames = new FrameReader(this, context.receiveBudget);
    // A reset also closes the stream, which is where it is dealt with.
    stream.on("error", ignore);
    this.visit = this.beginVisit();
    if (this.visit) stream.once("close", () => this.visit!.end(this.#sentStatus()));
  }

  /** For the call, and again for each request of a stream. Whoever gets one ends it. */
  beginVisit(): Visit | undefined {
    const { tracer } = this.#context;
    if (!tracer.isWatching) return undefined;
    const path = this.headers[":path"] ?? "";
    const client = this.#stream.session?.socket.remoteAddress;
    return tracer.visit({ protocol: "grpc", method: undefined, path, client, request: this });
  }

  #sentStatus(): number {
    const { sentTrailers, sentHeaders } = this.#stream;
    return Number((sentTrailers ?? sentHeaders)?.["grpc-status"] ?? GRPC_STATUS.cancelled);
  }

  /** Throws unless the sender may call such a method. */
  admit(category: Category): void {
    const { admit } = this.#context.gate;
    if (admit === undefined) return;
    admit(category, this, "");
    if (category === "probe") this.#allowance = MOST_PROBE_BYTES;
  }

  /** Throws unless the sender may make this request now. Gives it back, with any headers that are forwarded. */
  admitRequest<Request extends InferRequest>(request: Request): Request {
    try {
      this.caller.checkModel(request.modelName);
      this.caller.spend();
    } catch (thrown) {
      // A stream outlives other refusals, but not its key.
      if (thrown instanceof Refusal && thrown.kind === "unauthenticated") this.abort(thrown);
      throw thrown;
    }
    const { forward } = this.#context.gate;
    if (forward === undefined) return request;
    const headers = Object.entries(this.headers).flatMap(([name, value]) => [name, String(value)]);
    return { ...request, parameters: forward(headers, request.parameters) };
  }

  start(handler: CallHandler, connection: GrpcConnection): void {
    const stream = this.#stream;
    this.#handler = handler;
    connection.openCalls++;
    stream.on("data", (chunk: Buffer) => {
      try {
        if (this.#allowance !== undefined) this.#spendAllowance(chunk.length);
        if (!this.#finished && this.#frames.push(chunk)) {
          this.#copied ??= new CopiedReads();
          this.#copied.add(chunk);
        }
      } catch (thrown) {
        this.abort(thrown);
      }
      if (this.#finished) this.#frames.discard();
      else if (this.#frames.insideMessage) this.#timeTransfer();
    });
    stream.on("end", () => (this.#inflating ? this.#inflating.after(() => this.#ended()) : this.#ended()));
    stream.on("close", () => {
      connection.openCalls--;
      this.#endTransfer();
      this.#frames.discard();
      if (this.#deadline !== undefined) clearTimeout(this.#deadline);
      const unfinished = this.#finished ? undefined : this.#handler;
      this.#finished = true;
      // A stream that has waited in a queue lasts until a full collection, and would keep its request alive.
      this.#handler = undefined;
      unfinished?.cancelled();
    });
    if (this.#timeoutMs !== undefined) this.#setDeadline(this.#timeoutMs);
    if (handler.drained === undefined) return;
    stream.on("drain", () => this.#drained());
    // After a reset with no error code, Node closes a stream only once it is read, and this one may be paused.
    stream.on("aborted", () => setImmediate(() => stream.destroy()));
  }

  #spendAllowance(bytes: number): void {
    this.#allowance! -= bytes;
    if (this.#allowance! < 0) throw invalidArgument(`a probe may send at most ${MOST_PROBE_BYTES} bytes`);
  }

  #timeTransfer(): void {
    this.#transfer ??= setTimeout(() => this.#transferExpired(), this.#context.gate.timeouts.transferMs);
  }

  #endTransfer(): void {
    if (this.#transfer === undefined) return;
    clearTimeout(this.#transfer);
    this.#transfer = undefined;
  }

  #transferExpired(): void {
    if (this.#finished) {
      this.#stream.close(constants.NGHTTP2_CANCEL);
    } else if (this.#pauses === 0) {
      const seconds = this.#context.gate.timeouts.transferMs / 1000;
      this.#cutOff(`a message took over ${seconds} s to arrive (--transfer-timeout-secs)`);
      this.#frames.discard();
    }
  }

  #setDeadline(timeoutMs: number): void {
    if (timeoutMs === 0) this.#expire();
    // Node counts from the last whole millisecond, and a deadline must not come early.
    else if (timeoutMs <= LONGEST_TIMER_MS)
      this.#deadline = setTimeout(() => this.#expire(), Math.ceil(timeoutMs) + 1);
  }

  #expire(): void {
    // Clients' own libraries use these words, and callers match them.
    if (!this.#finished) this.#cutOff("Deadline Exceeded");
  }

  #cutOff(message: string): void {
    this.#finishWith(this.#failure(DEADLINE_EXCEEDED, message));
    this.#handler!.cancelled();
  }

  frame(message: OwnedBytes, compressed: boolean): void {
    if (!this.#finished) this.#endTransfer();
    if (!compressed && this.#inflating === undefined) {
      this.#deliver(message);
      return;
    }
    this.#inflating ??= new CompressionStage((thrown) => this.abort(thrown));
    this.pause();
    this.#inflating.after(async () => {
      try {
        this.#deliver(compressed ? await decompressFrame(message, this.#encoding(), this.#context) : message);
      } finally {
        this.resume();
      }
    });
  }

  #encoding(): string {
    return String(this.headers["grpc-encoding"] ?? "identity");
  }

  #deliver(message: OwnedBytes): void {
    this.visit?.received(message.bytes.length);
    try {
      if (!this.#finished) this.#handler!.message(message);
    } finally {
      message.owner?.release();
    }
  }

  #ended(): void {
    // Node also ends the readable side of a stream that was reset.
    if (this.#finished || this.#stream.rstCode || this.#stream.destroyed) return;
    try {
      if (this.#frames.insideMessage) throw invalidArgument("the request ends inside a gRPC message");
      this.#handler!.end();
    } catch (thrown) {
      this.abort(thrown);
    }
  }

  #drained(): void {
    if (!this.#finished && !this.congested) this.#handler!.drained?.();
  }

  /** Stops reading from the client until a matching `resume`. Messages already read still arrive. */
  pause(): void {
    if (this.#pauses++ === 0) this.#stream.pause();
  }

  resume(): void {
    if (--this.#pauses > 0) return;
    // The wait was ours, and is not held against the client.
    this.#transfer?.refresh();
    this.#stream.resume();
  }

  /** What has arrived while it was paused. */
  get unreadBytes(): number {
    return this.#stream.readableLength;
  }

  get congested(): boolean {
    return this.#stream.writableLength + (this.#deflating?.bytes ?? 0) >= HIGH_WATER_BYTES;
  }

  /** Sends one framed message, whose parts are borrowed for this call. `last` also ends the call as OK. */
  send(parts: readonly OwnedBytes[], last = false): void {
    if (this.#finished) return;
    this.#finished = last;
    this.visit?.sending(totalLength(parts));
    const compression = this.#context.compressionLevel > 0 ? negotiate(this.headers) : undefined;
    if (compression === undefined) {
      this.#write(parts, last, REPLY_HEADERS);
      return;
    }
    this.#deflating ??= new CompressionStage(() => this.#stream.close(constants.NGHTTP2_INTERNAL_ERROR));
    const compressing = compressFrame(parts, compression, this.#context.compressionLevel);
    this.#deflating.after(async () => {
      this.#write([await compressing], last, { ...REPLY_HEADERS, "grpc-encoding": compression });
      setImmediate(() => this.#drained());
    }, totalLength(parts));
  }

  #write(parts: readonly OwnedBytes[], last: boolean, headers: OutgoingHttpHeaders): void {
    const stream = this.#stream;
    if (stream.destroyed || stream.closed) return;
    if (!stream.headersSent) stream.respond(headers, WITH_TRAILERS);
    if (last) this.#sendTrailersAtEnd(OK);
    if (last && totalLength(parts) > LARGEST_UNTIMED_REPLY) this.#timeTransfer();
    if (parts.length === 1 && parts[0]!.owner === undefined) {
      if (last) stream.end(parts[0]!.bytes);
      else stream.write(parts[0]!.bytes);
      return;
    }
    retainAll(parts);
    stream.cork();
    // Each part is released by its own write: after a reset, an earlier one can still be in the socket.
    for (const part of parts) stream.write(part.bytes, () => releaseAll([part]));
    stream.uncork();
    if (last) stream.end();
  }

  #sendTrailersAtEnd(trailers: OutgoingHttpHeaders): void {
    this.#stream.on("wantTrailers", () => {
      if (this.#stream.destroyed) return;
      this.#stream.sendTrailers(trailers);
      this.#stopClient();
    });
  }

  /** A stream stays open, and holds up a shutdown, until the client ends its side or is told not to bother. */
  #stopClient(): void {
    const stream = this.#stream;
    // Node sends trailers from an immediate, and they must go first. By then most clients have ended.
    if (!stream.readableEnded) setImmediate(() => stream.readableEnded || stream.close());
  }

  /** Ends the call, as OK or with the status of `thrown`. */
  finish(thrown?: unknown): void {
    if (this.#finished) return;
    const error = thrown === undefined ? undefined : errorForClient(thrown, this.#context.log);
    if (error === undefined) this.#finishWith(OK);
    else
      this.#finishWith(
        this.#failure(error instanceof Refusal ? error.grpcStatus : GRPC_STATUS[error.code], error.message),
      );
  }

  #failure(status: number, message: string): OutgoingHttpHeaders {
    if (status === GRPC_STATUS.unavailable) this.#context.refused();
    this.visit?.failed(message);
    this.#context.log.debug(`${this.headers[":path"]} failed: ${message}`);
    return { "grpc-status": String(status), "grpc-message": encodeStatusMessage(message) };
  }

  #finishWith(trailers: OutgoingHttpHeaders): void {
    this.#finished = true;
    if (this.#deflating) this.#deflating.after(() => this.#close(trailers));
    else this.#close(trailers);
  }

  /** Ends the call from outside its handler, which is told to drop its work. */
  abort(thrown: unknown): void {
    if (this.#finished) return;
    this.finish(thrown);
    this.#handler?.cancelled();
  }

  #close(trailers: OutgoingHttpHeaders): void {
    const stream = this.#stream;
    if (stream.destroyed || stream.closed) return;
    if (stream.headersSent) {
      this.#sendTrailersAtEnd(trailers);
      stream.end();
    } else {
      stream.respond(trailersOnly(trailers), { endStream: true });
      this.#stopClient();
    }
    // Whatever else the client sends is dropped, so that the stream can close.
    stream.resume();
  }

  /** Refuses what is not a well-formed gRPC request, before any handler exists. */
  checkProtocol(): void {
    const { ":method": method, "content-type": contentType = "", "grpc-timeout": timeout } = this.headers;
    if (timeout !== undefined) this.#timeoutMs = parseTimeout(String(timeout));
    if (method === "POST" && contentType.startsWith("application/grpc")) return;
    throw new NesoError(
      "invalid_argument",
      `this port speaks gRPC, but got ${method} with ${quote(contentType)}`,
    );
  }
}
