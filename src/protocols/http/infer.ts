import { invalidArgument, NesoError, quote } from "../../core/error.js";
import { type OwnedBytes, releaseAll } from "../../core/owner.js";
import { parseInteger } from "../../core/parse-text.js";
import type { InferResponse, ResponseSink } from "../../core/request.js";
import { receiveBudgetError } from "../../wire/body-collector.js";
import { type Compression, compress, decompress } from "../../wire/compression.js";
import { decodeInferRequest, type HttpInferRequest } from "../../wire/json/request.js";
import { encodeInferResponse } from "../../wire/json/response.js";
import {
  decodeLargeRequest,
  encodeLargeResponse,
  isLargeResponse,
  LARGE_JSON_BYTES,
} from "../../wire/json-threads.js";
import { concatenate, unowned } from "../../wire/parts.js";
import type { ProtocolContext } from "../listener.js";
import { inferShared } from "../shared-memory/shared-call.js";
import { requestCompression, responseCompression } from "./encoding.js";
import type { BodyReader, Exchange } from "./exchange.js";
import { rawInput } from "./raw-body.js";
import type { Target } from "./router.js";

export interface HttpContext extends ProtocolContext {
  readonly maxInputBytes: number;
  /** The type of a binary reply, up to the size of its JSON, where no other header reaches the client. */
  readonly binaryReplyType?: string;
}

const HEADER_LENGTH = "Inference-Header-Content-Length";
export const LIMIT_FLAG = "--http-max-input-size";

export function bodyTooLarge(size: number, limit: number): NesoError {
  return invalidArgument(
    `request JSON size of ${size} bytes exceeds the maximum allowed input size of ${limit} bytes: ` +
      `the body exceeds the maximum allowed value. Use ${LIMIT_FLAG} to increase the limit.`,
  );
}

function declaredHeaderLength(header: string | string[] | undefined): number | undefined {
  if (header === undefined) return undefined;
  const length = parseInteger(String(header), 0, Number.MAX_SAFE_INTEGER);
  if (length !== undefined) return length;
  throw invalidArgument(`${HEADER_LENGTH} must be a number of bytes, not ${quote(String(header))}`);
}

/** One call of the infer route, from its body to its reply. */
class InferExchange implements BodyReader, ResponseSink {
  readonly streaming = false;
  readonly bodyLimit: number;
  readonly alignedAt: number;
  readonly #exchange: Exchange;
  readonly #target: Target;
  readonly #context: HttpContext;
  readonly #headerLength: number | undefined;
  readonly #compression: Compression | undefined;
  #decoded: HttpInferRequest | undefined = undefined;

  constructor(exchange: Exchange, target: Target, context: HttpContext) {
    this.#exchange = exchange;
    this.#target = target;
    this.#context = context;
    this.#headerLength = declaredHeaderLength(exchange.headers["inference-header-content-length"]);
    this.#compression = requestCompression(exchange.headers["content-encoding"]);
    this.bodyLimit = context.maxInputBytes;
    this.alignedAt = this.#headerLength ?? 0;
  }

  tooLarge(size: number): NesoError {
    return bodyTooLarge(size, this.bodyLimit);
  }

  received(body: OwnedBytes): void {
    const headerLength = this.#headerLength ?? body.bytes.length;
    if (this.#compression === undefined && headerLength < LARGE_JSON_BYTES)
      this.#submit(this.#decode(body), body);
    else this.#receiveOffLoop(body).catch((thrown: unknown) => this.#exchange.fail(thrown));
  }

  async #receiveOffLoop(received: OwnedBytes): Promise<void> {
    const { receiveBudget } = this.#context;
    let charged = 0;
    let large: HttpInferRequest | undefined;
    const charge = ({ bytes }: OwnedBytes) => {
      if (!receiveBudget.take(bytes.length)) throw receiveBudgetError(receiveBudget);
      charged += bytes.length;
    };
    received.owner?.retain();
    try {
      let body = received;
      charge(body);
      if (this.#compression) {
        body = unowned(await decompress(body.bytes, this.#compression, this.bodyLimit, LIMIT_FLAG));
        charge(body);
      }
      const headerLength = this.#checkedHeaderLength(body);
      if (headerLength >= LARGE_JSON_BYTES)
        large = await decodeLargeRequest(body, headerLength, this.#jsonContext(), this.#exchange);
      if (!this.#exchange.hungUp) this.#submit(large ?? this.#decode(body), body);
    } finally {
      if (large) releaseAll(large.inputs);
      receiveBudget.give(charged);
      received.owner?.release();
    }
  }

  #checkedHeaderLength({ bytes }: OwnedBytes): number {
    const length = this.#headerLength ?? bytes.length;
    if (length <= bytes.length) return length;
    throw invalidArgument(`${HEADER_LENGTH} is ${length}, but the whole body has only ${bytes.length} bytes`);
  }

  #jsonContext(): { modelName: string; maxTensorBytes: number } {
    return { modelName: this.#target.name, maxTensorBytes: this.bodyLimit };
  }

  #decode(body: OwnedBytes): HttpInferRequest {
    if (this.#headerLength !== 0) {
      return decodeInferRequest(body.bytes, this.#checkedHeaderLength(body), body.owner, this.#jsonContext());
    }
    const config = this.#context.engine.modelConfig(this.#target.name, this.#target.version);
    return {
      id: "",
      parameters: undefined,
      inputs: [rawInput(body, config)],
      outputs: [],
      binaryByDefault: true,
      shared: undefined,
    };
  }

  #submit(decoded: HttpInferRequest, body: OwnedBytes): void {
    const { id, inputs, outputs, shared } = decoded;
    const parameters = this.#exchange.withForwarded(decoded.parameters);
    const { name: modelName, version: modelVersion } = this.#target;
    const messageBytes = this.#headerLength === undefined ? 0 : body.bytes.length;
    this.#decoded = decoded;
    const context = this.#context;
    const request = { modelName, modelVersion, id, parameters, inputs, outputs, messageBytes };
    this.#exchange.visit?.follow(request);
    const call = shared
      ? inferShared(context, request, shared, this, this.#exchange.caller)
      : context.engine.offer(request, this);
    if (call instanceof NesoError) this.fail(call);
    else this.#exchange.onHangUp(() => call.cancel());
  }

  send(response: InferResponse): boolean {
    const choice = this.#decoded!;
    try {
      if (isLargeResponse(response, choice)) {
        encodeLargeResponse(response, choice, this.#reply.bind(this)).catch((e) => this.fail(e));
      } else {
        const { header, binary } = encodeInferResponse(response, choice);
        this.#reply(unowned(header), binary);
      }
    } catch (thrown) {
      this.fail(thrown);
    }
    return true;
  }

  fail(thrown: unknown): boolean {
    this.#exchange.fail(thrown);
    return true;
  }

  #reply(header: OwnedBytes, binary: readonly OwnedBytes[]): void {
    const exchange = this.#exchange;
    const parts = binary.length === 0 ? [header] : [header, ...binary];
    const headers =
      binary.length === 0
        ? ["Content-Type", "application/json"]
        : ["Content-Type", "application/octet-stream", HEADER_LENGTH, String(header.bytes.length)];
    const { binaryReplyType } = this.#context;
    if (binaryReplyType !== undefined && binary.length > 0)
      headers[1] = binaryReplyType + header.bytes.length;
    const compression = responseCompression(exchange.headers["accept-encoding"]);
    if (compression === undefined) {
      exchange.reply(200, headers, parts);
      return;
    }
    compress(concatenate(parts), compression).then(
      (body) => exchange.reply(200, [...headers, "Content-Encoding", compression], [unowned(body)]),
      (thrown: unknown) => exchange.fail(thrown),
    );
  }
}

export function handleInfer(exchange: Exchange, target: Target, context: HttpContext): void {
  exchange.visit?.asksFor(target.name);
  // An unknown model is refused before its body is read, and before any fault in that body.
  context.engine.modelConfig(target.name, target.version);
  exchange.readBody(new InferExchange(exchange, target, context));
}
