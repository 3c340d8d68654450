import type { BackendModel } from "../backends/contract.js";
import type { ModelConfig } from "../config/types.js";
import type { ByteBudget } from "../core/byte-budget.js";
import type { Clock } from "../core/clock.js";
import { invalidArgument, NesoError } from "../core/error.js";
import { retainAll } from "../core/owner.js";
import type { InferRequest, InferResponse, Parameters, ResponseSink } from "../core/request.js";
import { formatShape, shapeFits, type Tensor } from "../core/tensor.js";
import type { Servable } from "../repository/reconciler.js";
import type { Scheduler } from "../scheduling/scheduler.js";
import type { MeasuredModel } from "../telemetry/model-metrics.js";
import type { ModelStats } from "../telemetry/model-stats.js";
import type { Labels } from "../telemetry/prometheus.js";
import { Call } from "./call.js";
import { checkClassifiable, classify } from "./classification.js";
import { type ModelInterface, modelInterface, reshape } from "./interface.js";
import { checkRequest } from "./validate.js";

export interface ServedModelParts {
  readonly config: ModelConfig;
  readonly version: number;
  readonly backend: BackendModel;
  readonly scheduler: Scheduler;
  /** How many batches it can run at once. */
  readonly slots: number;
  readonly stats: ModelStats;
  readonly labels: ReadonlyMap<string, readonly string[]>;
  readonly clock: Clock;
  /** Shared by all models. */
  readonly queueBudget: ByteBudget;
}

/** One loaded version of a model: it admits requests, and counts those that hold it. */
export class ServedModel implements Servable, MeasuredModel {
  readonly config: ModelConfig;
  readonly version: number;
  readonly interface: ModelInterface;
  readonly decoupled: boolean;
  readonly slots: number;
  readonly stats: ModelStats;
  readonly metricLabels: Labels;
  readonly clock: Clock;
  readonly #parts: ServedModelParts;
  #holders = 0;
  readonly #whenIdle: (() => void)[] = [];

  constructor(parts: ServedModelParts) {
    const { config, version } = parts;
    this.config = config;
    this.version = version;
    this.interface = modelInterface(config);
    this.decoupled = config.model_transaction_policy?.decoupled ?? false;
    this.slots = parts.slots;
    this.stats = parts.stats;
    this.clock = parts.clock;
    this.#parts = parts;
    const tags = Object.entries(config.metric_tags).map(([name, value]) => [`_${name}`, value]);
    this.metricLabels = { ...Object.fromEntries(tags), model: config.name, version: String(version) };
  }

  /** Throws if the request is refused. Otherwise the sink hears how it ends, in a later turn. */
  infer(request: InferRequest, sink: ResponseSink): Call {
    if (this.decoupled && !sink.streaming) {
      throw new NesoError(
        "unsupported",
        `this call doesn't support models with decoupled transaction policy: ask model '${this.config.name}' ` +
          "for a stream of responses",
      );
    }
    const call = new Call(this, request, checkRequest(request, this.interface), sink);
    try {
      this.#enqueue(call);
    } catch (error) {
      this.stats.recordFailure("REJECTED", 0, call.arrival);
      throw error;
    }
    retainAll(call.inputs);
    this.#holders++;
    this.stats.pending++;
    return call;
  }

  #enqueue(call: Call): void {
    const { queueBudget, scheduler } = this.#parts;
    if (!queueBudget.take(call.queuedBytes)) {
      const limit = `${queueBudget.limit} bytes (--max-queue-bytes)`;
      // Trying again cannot help a request that would not fit in an empty queue.
      throw call.queuedBytes > queueBudget.limit
        ? invalidArgument(
            `the request to model '${this.config.name}' is larger than the whole queue: ${limit}`,
          )
        : new NesoError("unavailable", `Exceeds maximum queue size: waiting requests may hold ${limit}`);
    }
    try {
      scheduler.enqueue(call);
    } catch (error) {
      queueBudget.give(call.queuedBytes);
      throw error;
    }
  }

  leftQueue(call: Call): void {
    this.stats.pending--;
    this.#parts.queueBudget.give(call.queuedBytes);
  }

  /** A request that was accepted once is never refused, so this may pass the queue's bound. */
  rejoinedQueue(call: Call): void {
    this.stats.pending++;
    this.#parts.queueBudget.used += call.queuedBytes;
  }

  /** False if the call has already started. */
  withdraw(call: Call): boolean {
    const withdrawn = this.#parts.scheduler.withdraw(call);
    if (withdrawn) this.leftQueue(call);
    return withdrawn;
  }

  released(): void {
    if (--this.#holders === 0) for (const resolve of this.#whenIdle.splice(0)) resolve();
  }

  /** Picks out what the request asked for, in the shape that the config promises. */
  responseTo(request: InferRequest, produced: readonly Tensor[], parameters?: Parameters): InferResponse {
    const outputs: Tensor[] = [];
    if (request.outputs.length === 0) {
      // In the config's order: that of `produced` depends on what the rest of the batch asked for.
      for (const name of this.interface.outputNames) {
        const found = produced.find((tensor) => tensor.name === name);
        if (found) outputs.push(this.#reshaped(found));
      }
    }
    for (const { name, classification } of request.outputs) {
      const found = produced.find((tensor) => tensor.name === name);
      if (found === undefined) continue;
      const tensor = this.#reshaped(found);
      if (classification) checkClassifiable(tensor, this.config.name);
      const labels = this.#parts.labels.get(name) ?? [];
      outputs.push(
        classification ? classify(tensor, classification, this.config.max_batch_size > 0, labels) : tensor,
      );
    }
    return { modelName: this.config.name, modelVersion: this.version, id: request.id, parameters, outputs };
  }

  #reshaped(tensor: Tensor): Tensor {
    const port = this.interface.outputs.get(tensor.name);
    if (port?.backendShape === undefined) return tensor;
    if (shapeFits(tensor.shape, port.backendShape)) return reshape(tensor, port.backendShape, port.shape);
    throw new NesoError(
      "internal",
      `model '${this.config.name}' gave output '${tensor.name}' the shape ${formatShape(tensor.shape)}, ` +
        `but its config's reshape says ${formatShape(port.backendShape)}`,
    );
  }

  /** Stops waiting for fuller batches, because the server is stopping or this version is going. */
  flush(): void {
    this.#parts.scheduler.flush();
  }

  async isReady(): Promise<boolean> {
    return (await this.#parts.backend.isReady?.()) ?? true;
  }

  get isIdle(): boolean {
    return this.#holders === 0;
  }

  /** Resolves when it holds no request. */
  async idle(): Promise<void> {
    if (!this.isIdle) await new Promise<void>((resolve) => this.#whenIdle.push(resolve));
  }

  async unload(): Promise<void> {
    this.flush();
    await this.idle();
    await this.#parts.backend.close();
  }
}
