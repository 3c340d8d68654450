import { NesoError } from "../../core/error.js";
import { type OwnedBytes, releaseAll, retainAll } from "../../core/owner.js";
import { type InferCall, type InferResponse, LATEST_VERSION, type ResponseSink } from "../../core/request.js";
import { messageLimit } from "../../wire/grpc-framing.js";
import { totalLength } from "../../wire/parts.js";
import { decodeModelInferRequest, UndecodableRequest } from "../../wire/protobuf/infer-request.js";
import { encodeModelInferResponse } from "../../wire/protobuf/infer-response.js";
import { errorForClient, type ProtocolContext } from "../listener.js";
import type { CallHandler, GrpcCall } from "./call.js";
import { EMPTY_FINAL } from "./infer.js";
import type { LongCall } from "./method.js";

/** With this many requests unanswered, a stream is not read until some are. */
const MOST_OPEN_REQUESTS = 1024;
/** Nor is it read while this much of its answers waits behind an unanswered request. */
const MOST_HELD_BYTES = 16 << 20;

const FINAL = "triton_final_response";

/** One request of a stream. */
interface Slot {
  inference: InferCall | undefined;
  /** Its encoded answer, retained, while an earlier request is still unanswered. */
  answer: OwnedBytes[] | undefined;
}

function bareResponse(id: string): InferResponse {
  return { modelName: "", modelVersion: LATEST_VERSION, id, parameters: undefined, outputs: [] };
}

/**
 * ModelStreamInfer. A decoupled model's responses leave as they are produced, and all others in the order
 * that their requests came. An error leaves the stream open.
 */
export class StreamInfer implements CallHandler, LongCall {
  readonly #call: GrpcCall;
  readonly #context: ProtocolContext;
  readonly #longCalls: Set<LongCall>;
  /** Oldest first. */
  readonly #slots = new Set<Slot>();
  /** Requests to decoupled models, which wait for no other. */
  readonly #unordered = new Set<Slot>();
  #heldBytes = 0;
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
      const wantsEmptyFinal = request.parameters?.get(EMPTY_FINAL) === true;
      request.parameters?.delete(EMPTY_FINAL);
      const { modelName, modelVersion } = request;
      const emptyFinal = wantsEmptyFinal ? { ...bareResponse(id), modelName, modelVersion } : undefined;
      slot.inference = engine.infer(request, this.#sinkFor(slot, id, emptyFinal));
      if (slot.inference.decoupled && this.#slots.delete(slot)) this.#unordered.add(slot);
      this.#pace();
    } catch (thrown) {
      if (thrown instanceof UndecodableRequest) id = thrown.requestId;
      this.#answer(slot, encodeModelInferResponse(bareResponse(id), errorForClient(thrown, log).message));
    }
  }

  #sinkFor(slot: Slot, id: string, emptyFinal: InferResponse | undefined): ResponseSink {
    const deliver = (response: InferResponse | undefined, error: string, final: boolean): boolean => {
      const parts = response && this.#encode(response, error, final);
      if (this.#unordered.has(slot)) {
        if (parts) this.#call.send(parts);
        if (final) this.#unordered.delete(slot);
        this.#pace();
        this.#finishIfDone();
      } else if (parts) {
        this.#answer(slot, parts);
      }
      return !this.#call.congested;
    };
    return {
      streaming: true,
      send: (response, final) => deliver(response ?? (final ? emptyFinal : undefined), "", final),
      fail: (error, final) => {
        if (this.#call.headers.triton_grpc_error === "true") this.#call.abort(error);
        return deliver(bareResponse(id), error.message || error.code, final);
      },
    };
  }

  /** A response that cannot be encoded becomes an error, since a throw would reach the backend. */
  #encode(response: InferResponse, error: string, final: boolean): OwnedBytes[] {
    try {
      const parameters = new Map(response.parameters).set(FINAL, final);
      return encodeModelInferResponse({ ...response, parameters }, error);
    } catch (thrown) {
      const failed = { ...bareResponse(response.id), parameters: new Map([[FINAL, final]]) };
      return encodeModelInferResponse(failed, errorForClient(thrown, this.#context.log).message);
    }
  }

  get #openRequests(): number {
    return this.#slots.size + this.#unordered.size;
  }

  #answer(answered: Slot, parts: OwnedBytes[]): void {
    if (!this.#slots.has(answered)) return;
    retainAll(parts);
    answered.answer = parts;
    this.#heldBytes += totalLength(parts);
    for (const slot of this.#slots) {
      if (slot.answer === undefined) break;
      this.#slots.delete(slot);
      this.#heldBytes -= totalLength(slot.answer);
      this.#call.send(slot.answer);
      releaseAll(slot.answer);
    }
    this.#pace();
    this.#finishIfDone();
  }

  /** A client that does not read its answers is not read from either, so memory stays bounded. */
  #pace(): void {
    const read =
      this.#openRequests < MOST_OPEN_REQUESTS && this.#heldBytes < MOST_HELD_BYTES && !this.#call.congested;
    if (read === this.#reading) return;
    this.#reading = read;
    if (read) this.#call.resume();
    else this.#call.pause();
  }

  #finishIfDone(): void {
    if (this.#openRequests > 0 || !(this.#halfClosed || this.#stopping)) return;
    this.#longCalls.delete(this);
    this.#call.finish(this.#halfClosed ? undefined : new NesoError("unavailable", "Server is stopping"));
  }

  drained(): void {
    for (const { inference } of this.#unordered) inference!.resume();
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
    const slots = [...this.#slots, ...this.#unordered];
    this.#slots.clear();
    this.#unordered.clear();
    this.#longCalls.delete(this);
    for (const { inference, answer } of slots) {
      if (answer) releaseAll(answer);
      else inference?.cancel();
    }
  }
}
