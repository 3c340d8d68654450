import type { ComputeTimes, Task, TaskListener } from "../backends/contract.js";
import { cancellation, type NesoError, toNesoError } from "../core/error.js";
import type { Execution } from "../core/host.js";
import { releaseAll } from "../core/owner.js";
import type {
  InferCall,
  InferRequest,
  InferResponse,
  Parameters,
  ParameterValue,
  ResponseSink,
} from "../core/request.js";
import type { Tensor } from "../core/tensor.js";
import type { CallTrace } from "../core/trace.js";
import type { Place } from "../scheduling/response-order.js";
import { isForModel, type Job, type JobWatcher } from "../scheduling/scheduler.js";
import type { FailureReason } from "../telemetry/model-stats.js";
import type { GraphCall } from "./call-graph.js";
import { heldBytes } from "./held-bytes.js";
import type { ServedModel } from "./served-model.js";
import { isStreamed, TokenMeter } from "./token-meter.js";
import type { CheckedRequest } from "./validate.js";

/**
 * One accepted request. The sender hears its end exactly once. It holds its inputs and its model until
 * the backend has both ended it and finished its batch, which after a cancellation is later.
 */
export class Call implements Job, InferCall, GraphCall {
  readonly model: ServedModel;
  readonly id: string;
  readonly parameters: Parameters | undefined;
  controls: Parameters | undefined;
  inputs: readonly Tensor[];
  outputNames: readonly string[];
  readonly rows: number;
  rowSize: number;
  batchKey: string;
  padKey: string | undefined;
  readonly holds: readonly Execution[] | undefined;
  readonly arrival: number;
  readonly queuedBytes: number;
  readonly trace: CallTrace | undefined;
  previous: Job | undefined = undefined;
  next: Job | undefined = undefined;
  rank = 0;
  watcher: JobWatcher | undefined = undefined;
  pinnedTo: object | undefined = undefined;
  listener: TaskListener | undefined = undefined;
  execution: Execution | undefined = undefined;
  isQueued = true;
  cancelled = false;

  readonly #request: InferRequest;
  readonly #heldInputs: readonly Tensor[];
  /** Gone once the sender has heard the end. */
  #sink: ResponseSink | undefined;
  /** Under `preserve_ordering`, where its answers wait their turn, even after its end. */
  #place: Place | undefined = undefined;
  #queuedAt: number;
  #queueMs = 0;
  #times: ComputeTimes | undefined = undefined;
  /** Null for an answer from the cache, for which the model read and wrote nothing. */
  #meter: TokenMeter | null | undefined = undefined;
  #responded = false;
  #rescheduling = false;
  #ended = false;
  #failure: FailureReason | undefined = undefined;

  constructor(
    model: ServedModel,
    request: InferRequest,
    checked: CheckedRequest,
    sink: ResponseSink,
    holds: readonly Execution[] | undefined,
  ) {
    this.model = model;
    this.id = request.id;
    this.parameters = checked.parameters;
    this.controls = checked.controls;
    this.inputs = checked.inputs;
    this.outputNames = checked.outputNames;
    this.rows = checked.rows;
    this.rowSize = checked.rowSize;
    this.batchKey = checked.batchKey;
    this.padKey = checked.padKey;
    this.arrival = model.clock.now();
    this.queuedBytes = heldBytes(request, checked.inputBytes);
    this.#queuedAt = this.arrival;
    this.holds = holds;
    this.#request = request;
    this.#heldInputs = checked.inputs;
    this.#sink = sink;
    this.trace = request.trace?.begin({
      model: model.config.name,
      version: model.version,
      requestId: request.id,
      isEnsemble: model.instances === undefined,
      isDecoupled: model.decoupled,
      inputs: checked.inputs,
      now: this.arrival,
    });
  }

  /** No queue would take it, so this is all that happens to it. */
  turnedAway(error: NesoError): void {
    this.trace?.failed(error);
    this.trace?.ended(this.arrival);
  }

  get decoupled(): boolean {
    return this.model.decoupled;
  }

  get priority(): number {
    return Number(this.controls?.get("priority") ?? 0);
  }

  get timeoutMs(): number {
    return Number(this.controls?.get("timeout") ?? 0) / 1000;
  }

  get sequenceId(): ParameterValue | undefined {
    return this.controls?.get("sequence_id") || undefined;
  }

  get wasRescheduled(): boolean {
    return this.pinnedTo !== undefined;
  }

  started(now: number, batch: readonly Task[]): void {
    this.#queueMs += now - this.#queuedAt;
    this.execution = batch;
    this.trace?.started(now, batch);
    this.#leaveQueue();
    const { order } = this.model;
    if (order === undefined || this.#times || this.#sink === undefined) return;
    // In a cycle of calls, an earlier request would be waiting for this one's answer.
    if (isForModel(this.holds) && this.sequenceId === undefined) return;
    this.#sink = this.#place = order.join(this.#sink, () => this.resume());
  }

  refuse(error: NesoError): void {
    this.#failure ??= error.code === "cancelled" ? "CANCELED" : "REJECTED";
    this.#leaveQueue();
    this.fail(error, true);
  }

  answer(outputs: readonly Tensor[], parameters: Parameters | undefined): void {
    this.#leaveQueue();
    this.#meter = null;
    this.respond(outputs, true, parameters);
  }

  #leaveQueue(): void {
    this.isQueued = false;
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
    this.trace?.executed(this.model.clock.now(), times);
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
      if (outputs) this.watcher?.responded(outputs, parameters);
      if (outputs && this.#sink) response = this.model.responseTo(this.#request, outputs, parameters);
    } catch (thrown) {
      this.#failure ??= "OTHER";
      return this.fail(toNesoError(thrown), final);
    }
    const now = this.model.clock.now();
    if (!this.#responded && response) this.model.stats.recordFirstResponse(now - this.arrival);
    this.#responded = true;
    this.trace?.responded(now, outputs);
    if (outputs && this.model.showsTokens) this.#tokens()?.responded(outputs, now);
    const settles = final && this.execution === undefined;
    const keepingUp = this.#sinkFor(final)?.send(response, final) ?? true;
    // Only now may the inputs go: a response can be a view of them.
    if (settles) this.#settle(now);
    return keepingUp;
  }

  countTokens(input: number, output: number): void {
    this.#tokens()?.reported(input, output, this.model.clock.now());
  }

  #tokens(): TokenMeter | null {
    if (this.#meter !== undefined) return this.#meter;
    const { stats, interface: ports, decoupled } = this.model;
    this.#meter = new TokenMeter(stats.tokens, this.arrival, isStreamed(this.inputs, ports, decoupled));
    return this.#meter;
  }

  fail(error: NesoError, final: boolean): boolean {
    this.#failure ??= error.code === "cancelled" ? "CANCELED" : this.model.instances ? "BACKEND" : "OTHER";
    this.trace?.failed(error);
    const settles = final && this.execution === undefined;
    const keepingUp = this.#sinkFor(final)?.fail(error, final) ?? true;
    if (settles) this.#settle(this.model.clock.now());
    return keepingUp;
  }

  cancel(): void {
    const sink = this.#sink;
    if (sink === undefined) {
      if (this.#place?.holdsAnswers) this.#place.fail(cancellation(), true);
      return;
    }
    this.#sink = undefined;
    this.cancelled = true;
    this.#failure ??= "CANCELED";
    this.trace?.failed(cancellation());
    if (this.model.withdraw(this)) {
      this.#leaveQueue();
      this.#settle(this.model.clock.now());
    } else {
      this.listener?.cancelled();
    }
    sink.fail(cancellation(), true);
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
    else if (this.#times) stats.recordSuccess(this.rows, now - this.arrival, this.#queueMs, this.#times, now);
    else stats.recordAnswerFromCache(now - this.arrival, now);
    releaseAll(this.#heldInputs);
    this.watcher?.settled(this.#failure === undefined);
    this.trace?.ended(now);
    this.model.settled(this);
  }
}
