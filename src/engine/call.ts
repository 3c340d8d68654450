import type { ComputeTimes, TaskListener } from "../backends/contract.js";
import { NesoError, toNesoError } from "../core/error.js";
import { releaseAll } from "../core/owner.js";
import type { InferCall, InferRequest, InferResponse, Parameters, ResponseSink } from "../core/request.js";
import type { Tensor } from "../core/tensor.js";
import type { Job } from "../scheduling/scheduler.js";
import type { FailureReason } from "../telemetry/model-stats.js";
import type { GraphCall } from "./call-graph.js";
import type { ServedModel } from "./served-model.js";
import type { CheckedRequest } from "./validate.js";

/** What a waiting request costs beside its tensors, so that tiny ones count against the bound too. */
const REQUEST_OVERHEAD_BYTES = 1024;

/** A request with tiny tensors can still hold a long id, long parameters or a padded message. */
function heldBytes({ id, parameters, messageBytes = 0 }: InferRequest, inputBytes: number): number {
  let text = id.length;
  if (parameters) {
    for (const [name, value] of parameters)
      text += name.length + (typeof value === "string" ? value.length : 8);
  }
  return Math.max(text + inputBytes, messageBytes);
}

/**
 * One accepted request. The sender hears its end exactly once. It holds its inputs and its model until
 * the backend has both ended it and finished its batch, which after a cancellation is later.
 */
export class Call implements Job, InferCall, GraphCall {
  readonly model: ServedModel;
  readonly id: string;
  readonly parameters: Parameters | undefined;
  readonly controls: Parameters | undefined;
  readonly inputs: readonly Tensor[];
  readonly outputNames: readonly string[];
  readonly rows: number;
  readonly batchKey: string;
  readonly arrival: number;
  readonly queuedBytes: number;
  previous: Job | undefined = undefined;
  next: Job | undefined = undefined;
  pinnedTo: object | undefined = undefined;
  listener: TaskListener | undefined = undefined;
  execution: readonly Job[] | undefined = undefined;
  isQueued = true;
  cancelled = false;

  readonly #request: InferRequest;
  /** Gone once the sender has heard the end. */
  #sink: ResponseSink | undefined;
  #queuedAt: number;
  #queueMs = 0;
  #times: ComputeTimes | undefined = undefined;
  #responded = false;
  #rescheduling = false;
  #ended = false;
  #failure: FailureReason | undefined = undefined;

  constructor(model: ServedModel, request: InferRequest, checked: CheckedRequest, sink: ResponseSink) {
    this.model = model;
    this.id = request.id;
    this.parameters = checked.parameters;
    this.controls = checked.controls;
    this.inputs = checked.inputs;
    this.outputNames = checked.outputNames;
    this.rows = checked.rows;
    this.batchKey = checked.batchKey;
    this.arrival = model.clock.now();
    this.queuedBytes = heldBytes(request, checked.inputBytes) + REQUEST_OVERHEAD_BYTES;
    this.#queuedAt = this.arrival;
    this.#request = request;
    this.#sink = sink;
  }

  get decoupled(): boolean {
    return this.model.decoupled;
  }

  get wasRescheduled(): boolean {
    return this.pinnedTo !== undefined;
  }

  started(now: number, batch: readonly Job[]): void {
    this.#queueMs += now - this.#queuedAt;
    this.isQueued = false;
    this.execution = batch;
    this.model.leftQueue(this);
  }

  reschedule(): void {
    this.#rescheduling = true;
  }

  executed(times: ComputeTimes): boolean {
    const earlier = this.#times;
    this.#times = earlier
      ? {
          input: earlier.input + times.input,
          infer: earlier.infer + times.infer,
          output: earlier.output + times.output,
        }
      : times;
    this.execution = undefined;
    if (this.#rescheduling && !this.cancelled) {
      this.#rescheduling = false;
      this.#queuedAt = this.model.clock.now();
      this.isQueued = true;
      this.model.rejoinedQueue(this);
      return true;
    }
    if (this.#ended || this.#rescheduling) this.#settle(this.model.clock.now());
    return false;
  }

  respond(outputs: readonly Tensor[] | undefined, final: boolean, parameters?: Parameters): boolean {
    let response: InferResponse | undefined;
    try {
      if (outputs && this.#sink) response = this.model.responseTo(this.#request, outputs, parameters);
    } catch (thrown) {
      this.#failure ??= "OTHER";
      return this.fail(toNesoError(thrown), final);
    }
    const now = this.model.clock.now();
    if (!this.#responded && response) this.model.stats.recordFirstResponse(now - this.arrival);
    this.#responded = true;
    const settles = final && this.execution === undefined;
    const keepingUp = this.#sinkFor(final)?.send(response, final) ?? true;
    // Only now may the inputs go: a response can be a view of them.
    if (settles) this.#settle(now);
    return keepingUp;
  }

  fail(error: NesoError, final: boolean): boolean {
    this.#failure ??= error.code === "cancelled" ? "CANCELED" : "BACKEND";
    const settles = final && this.execution === undefined;
    const keepingUp = this.#sinkFor(final)?.fail(error, final) ?? true;
    if (settles) this.#settle(this.model.clock.now());
    return keepingUp;
  }

  cancel(): void {
    const sink = this.#sink;
    if (sink === undefined) return;
    this.#sink = undefined;
    this.cancelled = true;
    this.#failure ??= "CANCELED";
    if (this.model.withdraw(this)) this.#settle(this.model.clock.now());
    else this.listener?.cancelled();
    sink.fail(new NesoError("cancelled", "the request was cancelled"), true);
  }

  resume(): void {
    this.listener?.resumed();
  }

  #sinkFor(final: boolean): ResponseSink | undefined {
    if (this.#ended) throw new Error("a backend answered a request after its end");
    const sink = this.#sink;
    if (final) {
      this.#ended = true;
      this.#sink = undefined;
    }
    return sink;
  }

  #settle(now: number): void {
    const { stats } = this.model;
    if (this.#failure) stats.recordFailure(this.#failure, now - this.arrival, now);
    else stats.recordSuccess(this.rows, now - this.arrival, this.#queueMs, this.#times!, now);
    releaseAll(this.inputs);
    this.model.released();
  }
}
