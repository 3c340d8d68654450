import { randomUUID } from "node:crypto";
import { cloneConfig } from "../config/location.js";
import { copyRollout } from "../config/rollout.js";
import type { InstanceGroup, ModelConfig } from "../config/types.js";
import { validateConfig } from "../config/validate.js";
import { ByteBudget } from "../core/byte-budget.js";
import type { Clock } from "../core/clock.js";
import { invalidArgument, NesoError, toNesoError, unlessRefused } from "../core/error.js";
import type { Execution } from "../core/host.js";
import { retainAll } from "../core/owner.js";
import type { InferRequest, InferResponse, Parameters, ResponseSink } from "../core/request.js";
import { findTensor, formatShape, shapeFits, type Tensor } from "../core/tensor.js";
import type { Servable } from "../repository/serving-table.js";
import type { ResponseCache } from "../scheduling/cache/index.js";
import { ResponseOrder } from "../scheduling/response-order.js";
import type { LiveSequences, Scheduler } from "../scheduling/scheduler.js";
import { Splitter } from "../scheduling/split/splitter.js";
import type { MeasuredModel } from "../telemetry/model-metrics.js";
import { ModelStats } from "../telemetry/model-stats.js";
import type { Labels } from "../telemetry/prometheus.js";
import { Call } from "./call.js";
import { checkClassifiable, classify } from "./classification.js";
import type { InstanceSet } from "./instance-set.js";
import { type ModelInterface, modelInterface, reshape } from "./interface.js";
import { PassingSequences } from "./passing-sequences.js";
import type { Shadow } from "./rollout/shadow.js";
import { refuseUnsupported } from "./support.js";
import { expectTokens } from "./token-meter.js";
import { checkRequest } from "./validate.js";

/** What runs a model's requests: instances, or for an ensemble other models. */
export interface ModelBody {
  readonly scheduler: Scheduler;
  readonly instances: InstanceSet | undefined;
  /** The inputs that its instances can pad. */
  readonly paddedInputs?: readonly string[];
  /** The versions that its steps would go to now. Throws if one is not being served. */
  readonly parts: () => ServedModel[];
}

export interface ServedModelParts extends ModelBody {
  readonly config: ModelConfig;
  readonly version: number;
  readonly folders: readonly string[];
  readonly namespace: string | undefined;
  /** The same only for the same files and config. */
  readonly revision: string | undefined;
  readonly cache: ResponseCache | undefined;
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
  readonly folders: readonly string[];
  readonly interface: ModelInterface;
  readonly decoupled: boolean;
  /** Whether its responses tell of tokens. */
  readonly showsTokens: boolean;
  readonly instances: InstanceSet | undefined;
  readonly parts: () => ServedModel[];
  readonly sequences: LiveSequences | undefined;
  readonly sequencesEnded: (() => Promise<void>) | undefined;
  readonly order: ResponseOrder | undefined;
  readonly labels: ReadonlyMap<string, readonly string[]>;
  readonly stats: ModelStats;
  readonly metricLabels: Labels;
  readonly clock: Clock;
  /** When it last took a request, or else when it loaded. */
  lastUsed: number;
  isUnloading = false;
  /** Set on every version of a model that has one. */
  shadow: Shadow | undefined = undefined;
  readonly #parts: ServedModelParts;
  readonly #scheduler: Scheduler;
  readonly #revision: string;
  #standIn: ServedModel | undefined = undefined;
  #holders = 0;
  /** How many of the holders are ensembles, which may yet send a request. */
  #reservations = 0;
  #admitted = 0;
  #hasSequences = false;
  #passing: PassingSequences | undefined = undefined;
  readonly #whenIdle: (() => void)[] = [];

  constructor(parts: ServedModelParts) {
    const { config, version, stats, scheduler, cache } = parts;
    this.config = config;
    this.version = version;
    this.folders = parts.folders;
    this.interface = modelInterface(config, parts.paddedInputs);
    this.decoupled = config.model_transaction_policy?.decoupled ?? false;
    this.showsTokens = expectTokens(stats.tokens, this.interface, this.decoupled);
    this.instances = parts.instances;
    this.parts = parts.parts;
    this.sequences = scheduler.sequences;
    // A request that it holds may yet begin one.
    this.sequencesEnded = this.sequences && (() => this.idle().then(() => this.sequences!.ended()));
    const { preserve_ordering } = config.dynamic_batching ?? config.sequence_batching?.oldest ?? {};
    this.order = preserve_ordering ? new ResponseOrder() : undefined;
    this.labels = parts.labels;
    this.stats = stats;
    this.#revision = parts.revision ?? randomUUID();
    const inner = this.interface.splitsOversize
      ? new Splitter(scheduler, {
          modelName: config.name,
          maxRows: config.max_batch_size,
          slots: () => this.slots,
          now: () => this.clock.now(),
        })
      : scheduler;
    this.#scheduler =
      cache?.inFrontOf(inner, { config, version, stats, revision: () => this.revision }) ?? inner;
    this.clock = parts.clock;
    this.lastUsed = this.clock.now();
    this.#parts = parts;
    const tags = Object.entries(config.metric_tags).map(([name, value]) => [`_${name}`, value]);
    this.metricLabels = {
      ...Object.fromEntries(tags),
      model: config.name,
      ...(parts.namespace !== undefined && { namespace: parts.namespace }),
      version: String(version),
    };
  }

  /** How many batches it can run at once. */
  get slots(): number {
    return this.instances?.slots ?? Infinity;
  }

  /** Changes whenever its answers may. */
  get revision(): string {
    return this.parts().reduce((all, part) => `${all} ${part.version} ${part.revision}`, this.#revision);
  }

  /**
   * Throws if the request is refused. Otherwise the sink hears how it ends, in a later turn.
   * `holds` is for a request that a model or an ensemble makes.
   */
  infer(request: InferRequest, sink: ResponseSink, holds?: readonly Execution[]): Call {
    return this.shadow ? this.shadow.infer(this, request, sink, holds) : this.admit(request, sink, holds);
  }

  /** As `infer`, unseen by any shadow. */
  admit(request: InferRequest, sink: ResponseSink, holds?: readonly Execution[]): Call {
    return unlessRefused(this.#offer(request, sink, holds));
  }

  /** As `infer`, but may give the queue's refusal instead of throwing it. */
  offer(request: InferRequest, sink: ResponseSink): Call | NesoError {
    return this.shadow ? this.infer(request, sink) : this.#offer(request, sink, undefined);
  }

  #offer(
    request: InferRequest,
    sink: ResponseSink,
    holds: readonly Execution[] | undefined,
  ): Call | NesoError {
    if (this.decoupled && !sink.streaming) {
      throw new NesoError(
        "unsupported",
        `this call doesn't support models with decoupled transaction policy: ask model '${this.config.name}' ` +
          "for a stream of responses",
      );
    }
    const call = new Call(this, request, checkRequest(request, this.interface), sink, holds);
    const { inputs } = call;
    const begun = this.sequences && call.controls?.get("sequence_start") && call.sequenceId;
    const refusal = this.#enqueue(call);
    if (refusal) {
      this.stats.recordFailure("REJECTED", 0, call.arrival);
      call.turnedAway(toNesoError(refusal));
      // Anything else is a fault of ours, which whoever catches it will log.
      if (refusal instanceof NesoError) return refusal;
      throw refusal;
    }
    retainAll(inputs);
    this.#holders++;
    this.stats.pending++;
    this.lastUsed = call.arrival;
    this.#admitted++;
    if (begun) this.sequences!.setOrigin(begun, { version: request.modelVersion, arrival: call.arrival });
    if (this.sequences && !this.#hasSequences) void this.#watchSequences(this.sequences);
    return call;
  }

  get isShadow(): boolean {
    return this.shadow?.target === this;
  }

  /** Takes a shadow's copies to the same instances, but past this one's statistics, cache and bound on bytes. */
  standIn(): ServedModel {
    this.#standIn ??= new ServedModel({
      ...this.#parts,
      stats: new ModelStats(false, new Map()),
      cache: undefined,
      queueBudget: new ByteBudget(Infinity),
    });
    return this.#standIn;
  }

  /** Whether what its instances do, in these executions if any are given, is done for copies alone. */
  worksForCopies(executions: readonly Execution[]): boolean {
    const standIn = this.#standIn;
    if (standIn === undefined || standIn.isIdle) return false;
    const calls = executions.flat().filter((task) => task instanceof Call);
    return this.isIdle || (calls.length > 0 && calls.every(({ model }) => model === standIn));
  }

  async #watchSequences(sequences: LiveSequences): Promise<void> {
    this.#hasSequences = true;
    // Another may begin between the last one's end and our hearing of it.
    for (let seen = -1; seen !== this.#admitted; await sequences.ended()) seen = this.#admitted;
    this.#hasSequences = false;
  }

  #enqueue(call: Call): Error | undefined {
    const { queueBudget } = this.#parts;
    // Work that has already been accepted gets room beyond the bound, so that new work is refused first.
    const sequence = this.sequences && call.controls?.get("sequence_id");
    const isUnderWay = call.holds !== undefined || (sequence !== undefined && this.sequences!.has(sequence));
    if (!queueBudget.take(call.queuedBytes, isUnderWay ? queueBudget.limit : 0)) {
      const limit = `${queueBudget.limit} bytes (--max-queue-bytes)`;
      // Trying again cannot help a request that would not fit in an empty queue.
      return call.queuedBytes > queueBudget.limit
        ? invalidArgument(
            `the request to model '${this.config.name}' is larger than the whole queue: ${limit}`,
          )
        : new NesoError("unavailable", `Exceeds maximum queue size: waiting requests may hold ${limit}`);
    }
    try {
      this.#scheduler.enqueue(call);
      return undefined;
    } catch (error) {
      queueBudget.give(call.queuedBytes);
      return error instanceof Error ? error : toNesoError(error);
    }
  }

  leftQueue(call: Call): void {
    this.stats.pending--;
    if (this.instances) this.#parts.queueBudget.give(call.queuedBytes);
  }

  /** A request that was accepted once is never refused, so this may pass the queue's bound. */
  rejoinedQueue(call: Call): void {
    this.stats.pending++;
    this.#parts.queueBudget.used += call.queuedBytes;
  }

  /** False if the call has already started. */
  withdraw(call: Call): boolean {
    return this.#scheduler.withdraw(call);
  }

  settled(call: Call): void {
    if (!this.instances) this.#leftEnsemble(call);
    this.#letGo();
  }

  #leftEnsemble({ queuedBytes, sequenceId }: Call): void {
    // An ensemble's request does its waiting in the queues of its steps, after it has started.
    this.#parts.queueBudget.give(queuedBytes);
    if (sequenceId === undefined) return;
    this.#passing ??= new PassingSequences(this);
    this.#passing.add(sequenceId);
  }

  /** Keeps it loaded until `released`. */
  held(): void {
    this.#reservations++;
    this.#holders++;
  }

  released(): void {
    if (--this.#reservations === 0 && this.isUnloading) this.clock.beforeIo(() => this.#abandonSequences());
    this.#letGo();
  }

  get isReserved(): boolean {
    return this.#reservations > 0;
  }

  #letGo(): void {
    if (--this.#holders === 0) for (const resolve of this.#whenIdle.splice(0)) resolve();
  }

  /** Picks out what the request asked for, in the shape that the config promises. */
  responseTo(request: InferRequest, produced: readonly Tensor[], parameters?: Parameters): InferResponse {
    const outputs: Tensor[] = [];
    if (request.outputs.length === 0) {
      // In the config's order: that of `produced` depends on what the rest of the batch asked for.
      for (const name of this.interface.outputNames) {
        const found = findTensor(produced, name);
        if (found) outputs.push(this.#reshaped(found));
      }
    }
    for (const { name, classification } of request.outputs) {
      const found = findTensor(produced, name);
      if (found === undefined) continue;
      const tensor = this.#reshaped(found);
      outputs.push(classification ? this.#classified(tensor, classification) : tensor);
    }
    return { modelName: this.config.name, modelVersion: this.version, id: request.id, parameters, outputs };
  }

  #classified(tensor: Tensor, count: number): Tensor {
    checkClassifiable(tensor, this.config.name);
    return classify(tensor, count, this.config.max_batch_size > 0, this.labels.get(tensor.name) ?? []);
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
    this.#scheduler.flush();
  }

  async reconfigure(config: ModelConfig): Promise<void> {
    const later = cloneConfig(config);
    const { instance_group, version_policy } = later;
    if (JSON.stringify(instance_group) !== JSON.stringify(this.config.instance_group)) {
      await this.setInstanceGroups(instance_group);
    }
    this.config.version_policy = version_policy;
    copyRollout(later, this.config);
  }

  /** Adds and drains instances while it serves. If this rejects, nothing has changed. */
  async setInstanceGroups(groups: InstanceGroup[]): Promise<void> {
    const before = this.config.instance_group;
    // New instances are shown the config that they belong to.
    this.config.instance_group = groups;
    try {
      validateConfig(this.config);
      refuseUnsupported(this.config);
      await this.instances!.match(groups);
    } catch (error) {
      this.config.instance_group = before;
      throw error;
    }
  }

  async isReady(): Promise<boolean> {
    if (this.instances) return this.instances.isReady();
    try {
      return (await Promise.all(this.parts().map((part) => part.isReady()))).every(Boolean);
    } catch {
      // The model of a step is not being served.
      return false;
    }
  }

  get isIdle(): boolean {
    return this.#holders === 0;
  }

  get isInUse(): boolean {
    return !this.isIdle || this.#hasSequences || this.#passing?.anyIsLive() === true;
  }

  /** Resolves when it holds no request. */
  async idle(): Promise<void> {
    if (!this.isIdle) await new Promise<void>((resolve) => this.#whenIdle.push(resolve));
  }

  async unload(): Promise<void> {
    this.isUnloading = true;
    this.flush();
    this.#abandonSequences();
    await this.idle();
    if (this.#standIn) await this.#standIn.idle();
    this.#abandonSequences();
    await this.instances?.close();
  }

  /** As early as can be, since an accepted request may be waiting for the slot of an idle sequence. */
  #abandonSequences(): void {
    if (!this.isReserved) this.sequences?.abandon();
  }
}
