import { NesoError } from "../../core/error.js";
import type { OwnedBytes } from "../../core/owner.js";
import type { InferCall, InferResponse, ResponseSink } from "../../core/request.js";
import { messageLimit } from "../../wire/grpc-framing.js";
import { decodeModelInferRequest } from "../../wire/protobuf/infer-request.js";
import { encodeModelInferResponse } from "../../wire/protobuf/infer-response.js";
import type { ProtocolContext } from "../listener.js";
import { inferShared } from "../shared-memory/shared-call.js";
import type { CallHandler, GrpcCall } from "./call.js";
import { expectOneMessage } from "./method.js";

/** Only a stream has a use for this parameter, but Triton's C++ client sends it with every request. */
export const EMPTY_FINAL = "triton_enable_empty_final_response";

/** ModelInfer. The request is submitted as soon as it has arrived, without waiting for the half-close. */
export class UnaryInfer implements CallHandler, ResponseSink {
  readonly streaming = false;
  readonly #call: GrpcCall;
  readonly #context: ProtocolContext;
  #received = 0;
  #inference: InferCall | undefined = undefined;

  constructor(call: GrpcCall, context: ProtocolContext) {
    this.#call = call;
    this.#context = context;
  }

  message(message: OwnedBytes): void {
    expectOneMessage(++this.#received);
    const { engine, receiveBudget } = this.#context;
    const decoded = decodeModelInferRequest(message, messageLimit(receiveBudget));
    this.#call.visit?.names(decoded.modelName, decoded.id);
    const request = this.#call.admitRequest(decoded);
    request.parameters?.delete(EMPTY_FINAL);
    this.#call.visit?.follow(request);
    const inference = request.shared
      ? inferShared(this.#context, request, request.shared, this, this.#call.caller)
      : engine.offer(request, this);
    if (inference instanceof NesoError) this.fail(inference);
    else this.#inference = inference;
  }

  end(): void {
    expectOneMessage(this.#received);
  }

  cancelled(): void {
    this.#inference?.cancel();
  }

  send(response: InferResponse): boolean {
    try {
      this.#call.send(encodeModelInferResponse(response), true);
    } catch (thrown) {
      this.#call.finish(thrown);
    }
    return true;
  }

  fail(error: NesoError): boolean {
    this.#call.finish(error);
    return true;
  }
}
