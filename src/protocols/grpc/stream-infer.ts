import { NesoError } from "../../core/error.js";
import { type OwnedBytes, releaseAll, retainAll } from "../../core/owner.js";
import {
  type InferCall,
  type InferResponse,
  LATEST_VERSION,
  type Parameters,
  type ResponseSink,
} from "../../core/request.js";
import { messageLimit } from "../../wire/grpc-framing.js";
import { decodeModelInferRequest, UndecodableRequest } from "../../wire/protobuf/infer-request.js";
import { encodeModelInferResponse } from "../../wire/protobuf/infer-response.js";
import { errorForClient, type ProtocolContext } from "../listener.js";
import type { CallHandler, GrpcCall } from "./call.js";
import type { LongCall } from "./method.js";

/** With this many requests unanswered, a stream is not read until some are. */
const MOST_OPEN_REQUESTS = 1024;

const EMPTY_FINAL = "triton_enable_empty_final_response";
const FINAL = "triton_final_response";

/** One request of a stream. */
interface Slot {
  inference: InferCall | undefined;
  /** Its encoded answer, retained, while an earlier request is still unanswered. */
  answer: OwnedBytes[] | undefined;
}

function bareResponse(id: string, parameters?: Parameters): InferResponse {
  return { modelName: "", modelVersion: LATEST_VERSION, id, parameters, outputs: [] };
}

/** ModelStreamInfer. Answers leave in the order that their requests came, and an error leaves it open. */
export class StreamInfer implements CallHandler, LongCall {
  readonly #call: GrpcCall;
  readonly #context: ProtocolContext;
  readonly #longCalls: Set<LongCall>;
  /** Oldest first. */
  readonly #slots = new Set<Slot>();
  #reading = true;
  #halfClosed = false;
  #stopping = false;

  constructor(call: GrpcCall, context: ProtocolContext, longCalls: Set<LongCall>) {
    this.#call = call;
    this.#context = context;
    this.#longCalls = longCalls.add(this);
  }

  message(message: OwnedBytes): void {
    const { engine, receiveBudget, log } = this.#context;
    const slot: Slot = { inference: undefined, answer: undefined };
    this.#slots.add(slot);
    let id = "";
    try {
      const request = decodeModelInferRequest(message, messageLimit(receiveBudget));
      id = request.id;
      if (this.#stopping) throw new NesoError("unavailable", "Server is stopping");
      request.parameters?.delete(EMPTY_FINAL);
      slot.inference = engine.infer(request, this.#sinkFor(slot, id));
      this.#pace();
    } catch (thrown) {
      if (thrown instanceof UndecodableRequest) id = thrown.requestId;
      this.#answer(slot, encodeModelInferResponse(bareResponse(id), errorForClient(thrown, log).message));
    }
  }

  #sinkFor(slot: Slot, id: string): ResponseSink {
    const marked = (final: boolean, others?: Parameters): Parameters => new Map(others).set(FINAL, final);
    return {
      streaming: true,
      send: (response, final) => {
        const parameters = marked(final, response?.parameters);
        this.#answer(slot, encodeModelInferResponse({ ...(response ?? bareResponse(id)), parameters }, ""));
        return true;
      },
      fail: (error, final) => {
        if (this.#call.headers.triton_grpc_error === "true") this.#call.abort(error);
        else this.#answer(slot, encodeModelInferResponse(bareResponse(id, marked(final)), error.message));
      },
    };
  }

  #answer(answered: Slot, parts: OwnedBytes[]): void {
    if (!this.#slots.has(answered)) return;
    retainAll(parts);
    answered.answer = parts;
    for (const slot of this.#slots) {
      if (slot.answer === undefined) break;
      this.#slots.delete(slot);
      this.#call.send(slot.answer);
      releaseAll(slot.answer);
    }
    this.#pace();
    this.#finishIfDone();
  }

  /** A client that does not read its answers is not read from either, so memory stays bounded. */
  #pace(): void {
    const read = this.#slots.size < MOST_OPEN_REQUESTS && !this.#call.congested;
    if (read === this.#reading) return;
    this.#reading = read;
    if (read) this.#call.resume();
    else this.#call.pause();
  }

  #finishIfDone(): void {
    if (this.#slots.size > 0 || !(this.#halfClosed || this.#stopping)) return;
    this.#longCalls.delete(this);
    this.#call.finish(this.#halfClosed ? undefined : new NesoError("unavailable", "Server is stopping"));
  }

  drained(): void {
    this.#pace();
  }

  end(): void {
    this.#halfClosed = true;
    this.#finishIfDone();
  }

  stop(): void {
    this.#stopping = true;
    this.#finishIfDone();
  }

  cancelled(): void {
    const slots = [...this.#slots];
    this.#slots.clear();
    this.#longCalls.delete(this);
    for (const { inference, answer } of slots) {
      if (answer) releaseAll(answer);
      else inference?.cancel();
    }
  }
}
