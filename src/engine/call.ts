import type { ComputeTimes } from "../backends/contract.js";
import { NesoError, toNesoError } from "../core/error.js";
import { releaseAll, retainAll } from "../core/owner.js";
import type { InferCall, InferRequest, InferResponse, Parameters, ResponseSink } from "../core/request.js";
import type { Tensor } from "../core/tensor.js";
import type { Job } from "../scheduling/scheduler.js";
import type { FailureReason } from "../telemetry/model-stats.js";
import type { ServedModel } from "./served-model.js";
import type { CheckedRequest } from "./validate.js";

/** What a waiting request costs beside its tensors, so that tiny ones count against the bound too. */
const REQUEST_OVERHEAD_BYTES = 1024;

/**
 * One accepted request. The sender hears its end exactly once. It holds its inputs and its model until
 * the backend has both ended it and finished its batch, which after a cancellation is later.
 */
export class Call implements Job, InferCall {
  readonly inputs: readonly Tensor[];
  readonly outputNames: readonly string[];
  readonly rows: number;
  readonly batchKey: string;
  readonly arrival: number;
  readonly queuedBytes: number;
  previous: Job | undefined = undefined;
  next: Job | undefined = undefined;

  readonly #model: ServedModel;
  readonly #request: InferRequest;
  /** Gone once the sender has heard the end. */
  #sink: ResponseSink | undefined;
  #queueMs = 0;
  #times: ComputeTimes | undefined = undefined;
  #responded = false;
  #ended = false;
  #failure: FailureReason | undefined = undefined;

  constructor(model: ServedModel, request: InferRequest, checked: CheckedRequest, sink: ResponseSink) {
    this.inputs = checked.inputs;
    this.outputNames = checked.outputNames;
    this.rows = checked.rows;
    this.batchKey = checked.batchKey;
    this.arrival = model.clock.now();
    this.queuedBytes = checked.inputBytes + REQUEST_OVERHEAD_BYTES;
    this.#model = model;
    this.#request = request;
    this.#sink = sink;
  }

  /** It is in the queue. */
  accepted(): void {
    retainAll(this.inputs);
  }

  started(now: number): void {
    this.#queueMs = now - this.arrival;
    this.#model.leftQueue(this);
  }

  executed(times: ComputeTimes): void {
    this.#times = times;
    if (this.#ended) this.#settle(this.#model.clock.now());
  }

  respond(outputs: readonly Tensor[] | undefined, final: boolean, parameters?: Parameters): boolean {
    let response: InferResponse | undefined;
    try {
      if (outputs && this.#sink) response = this.#model.responseTo(this.#request, outputs, parameters);
    } catch (thrown) {
      this.#failure ??= "OTHER";
      this.fail(toNesoError(thrown), final);
      return true;
    }
    const sink = this.#sink;
    const now = this.#model.clock.now();
    if (!this.#responded && response) this.#model.stats.recordFirstResponse(now - this.arrival);
    this.#responded = true;
    if (final) this.#end();
    const keepingUp = sink === undefined || sink.send(response, final);
    // Only now may the inputs go: a response can be a view of them.
    if (final && this.#times) this.#settle(now);
    return keepingUp;
  }

  fail(error: NesoError, final: boolean): void {
    const sink = this.#sink;
    const now = this.#model.clock.now();
    this.#failure ??= error.code === "cancelled" ? "CANCELED" : "BACKEND";
    if (final) this.#end();
    sink?.fail(error, final);
    if (final && this.#times) this.#settle(now);
  }

  cancel(): void {
    const sink = this.#sink;
    if (sink === undefined) return;
    this.#sink = undefined;
    this.#failure ??= "CANCELED";
    if (this.#model.withdraw(this)) this.#settle(this.#model.clock.now());
    sink.fail(new NesoError("cancelled", "the request was cancelled"), true);
  }

  resume(): void {}

  #end(): void {
    if (this.#ended) throw new Error("a backend ended a request twice");
    this.#ended = true;
    this.#sink = undefined;
  }

  #settle(now: number): void {
    const { stats } = this.#model;
    if (this.#failure) stats.recordFailure(this.#failure, now - this.arrival, now);
    else stats.recordSuccess(this.rows, now - this.arrival, this.#queueMs, this.#times!, now);
    releaseAll(this.inputs);
    this.#model.released();
  }
}
