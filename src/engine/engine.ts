import type { ModelConfig } from "../config/types.js";
import { invalidArgument, NesoError, quote, unlessRefused } from "../core/error.js";
import type { ModelHost } from "../core/host.js";
import type { ModelMetadata, ServerMetadata } from "../core/metadata.js";
import { type InferCall, type InferRequest, LATEST_VERSION, type ResponseSink } from "../core/request.js";
import type { VersionChoice } from "../core/version-label.js";
import { listGpus } from "../platform/gpus.js";
import { packageVersion } from "../platform/package-files.js";
import type { IndexEntry } from "../repository/model-index.js";
import type { Repository } from "../repository/repository.js";
import type { ModelSpec, VersionSpec } from "../repository/source.js";
import { CustomMetrics } from "../telemetry/custom-metrics.js";
import { GpuMetrics } from "../telemetry/gpu-metrics.js";
import { MachineMetrics } from "../telemetry/machine-metrics.js";
import { writeModelMetrics } from "../telemetry/model-metrics.js";
import { PrometheusText } from "../telemetry/prometheus.js";
import { type ModelStatistics, modelStatistics } from "../telemetry/statistics.js";
import { stalledSlots } from "./call-graph.js";
import type { FirstRequests, Waiter } from "./first-requests.js";
import type { Port } from "./interface.js";
import { Lifecycle, type LifecycleOptions } from "./lifecycle.js";
import { loadModel } from "./load-model.js";
import { ModelCalls, type Resolve } from "./model-calls.js";
import type { ModelControl } from "./model-control.js";
import type { Router } from "./router.js";
import type { ServedModel } from "./served-model.js";
import { WaitingCall } from "./waiting-call.js";

export type { IndexEntry, Waiter };

export interface EngineOptions extends LifecycleOptions {
  readonly id: string;
  readonly strictReadiness: boolean;
}

/** Only what is built: clients choose what to call from this list. */
const EXTENSIONS = [
  "classification",
  "sequence",
  "model_repository",
  "model_repository(unload_dependents)",
  "schedule_policy",
  "model_configuration",
  "system_shared_memory",
  "binary_tensor_data",
  "parameters",
  "statistics",
  "trace",
  "logging",
];

function naming({ id }: InferRequest, { code, message }: NesoError): NesoError {
  return new NesoError(
    code,
    `[request id: ${id === "" ? "<id_unknown>" : quote(id).slice(1, -1)}] ${message}`,
  );
}

/** The one API that protocols and the embedding program use. */
export class Engine {
  readonly #options: EngineOptions;
  readonly #lifecycle: Lifecycle;
  readonly #router: Router;
  readonly #firstRequests: FirstRequests | undefined;
  readonly #machine: MachineMetrics | undefined;
  readonly #gpus: GpuMetrics;
  readonly #calls: ModelCalls;
  readonly #customMetrics = new CustomMetrics();
  readonly repository: Repository<ServedModel>;
  readonly control: ModelControl;
  #state: "starting" | "serving" | "draining" | "stopped" = "starting";

  constructor(options: EngineOptions) {
    const { metrics, clock } = options;
    this.#options = options;
    this.#lifecycle = new Lifecycle(options, (spec, version, id) => this.#load(spec, version, id));
    this.#router = this.#lifecycle.router;
    this.#firstRequests = this.#lifecycle.firstRequests;
    this.repository = this.#lifecycle.repository;
    this.control = this.#lifecycle.control;
    this.#calls = new ModelCalls(options.limiter);
    this.#machine = metrics.cpu ? new MachineMetrics(metrics.intervalMs, clock.now()) : undefined;
    this.#gpus = new GpuMetrics(metrics.gpu ? listGpus() : [], metrics.intervalMs);
  }

  async #load(spec: ModelSpec, version: VersionSpec, id: string): Promise<ServedModel> {
    /** Set while it loads, when what it asks for may in turn be waiting for it. */
    let waiter: string | undefined = id;
    let model: ServedModel | undefined;
    const route: Resolve = (request, holds) => this.#router.routeCall(request, model, holds);
    const host: ModelHost = {
      infer: (given, sink, holds, stall) => {
        const modelName = this.repository.seenFrom(id, given.modelName);
        const request = modelName === given.modelName ? given : { ...given, modelName };
        const waiting = stall && model ? [...holds, ...stalledSlots(model, stall)] : holds;
        const submit = () => this.#calls.infer(spec.name, route, request, sink, waiting);
        // A model that is loading never queues behind others for one that serves: they may be waiting for it.
        const mustWait = this.mustWaitFor(modelName) && !(waiter && this.#router.isServing(modelName));
        return mustWait ? this.#inferOnceLoaded(request, sink, submit, waiter) : submit();
      },
      loadModel: (name, override) => this.control.load(name, override, waiter, id),
      unloadModel: (name, unloadDependents) => this.control.unload(name, unloadDependents, waiter, id),
      isModelReady: (name, wanted) => this.isModelReady(this.repository.seenFrom(id, name), wanted),
      createMetricFamily: (name, help, kind) => this.#customMetrics.createFamily(name, help, kind),
    };
    const parts = this.#router.partFinder(spec, this.#calls);
    try {
      model = await loadModel(spec, version, this.#options, { host, parts });
      return model;
    } finally {
      waiter = undefined;
    }
  }

  async start(): Promise<void> {
    await this.#lifecycle.start();
    this.#state = "serving";
  }

  /** The first step of stopping. Requests are served as before. */
  turnUnready(): void {
    if (this.#state !== "stopped") this.#state = "draining";
    this.#lifecycle.stopPolling();
  }

  takesSequences(): boolean {
    return [...this.#router.all(true)].some((model) => model.sequences !== undefined);
  }

  /** Stops holding requests back for batches, but still serves them. */
  drain(): void {
    this.turnUnready();
    for (const model of this.#router.all(true)) model.flush();
  }

  /** Refuses new sequences, and resolves when the live ones have ended. Other requests are still served. */
  finishSequences(): Promise<void> {
    return this.#lifecycle.finishSequences();
  }

  /** Refuses new requests, waits for the accepted ones, and unloads every model. */
  async stop(): Promise<void> {
    this.#state = "stopped";
    this.drain();
    await this.#lifecycle.stop();
    await this.#options.cache?.close();
  }

  /**
   * Throws if the request is refused. Otherwise the sink hears how it ends, never before this returns.
   * The request's tensors are borrowed for this call.
   */
  infer(request: InferRequest, sink: ResponseSink): InferCall {
    return unlessRefused(this.offer(request, sink));
  }

  /**
   * As `infer`, but may give a refusal instead of throwing it. An overloaded server refuses thousands of
   * requests a second, and throwing each up to its protocol is a tenth of that work.
   */
  offer(request: InferRequest, sink: ResponseSink): InferCall | NesoError {
    if (this.#state === "stopped") throw new NesoError("unavailable", "Server is stopping");
    if (!this.mustWaitFor(request.modelName)) return this.#submit(request, sink);
    return this.#inferOnceLoaded(request, sink);
  }

  /** True only in on-demand mode, for a model that has yet to load. */
  mustWaitFor(name: string): boolean {
    return this.#firstRequests?.mustWait(name) ?? false;
  }

  /** For a model that must be waited for: loads it, and then tells the waiter. Throws if that is refused. */
  whenLoaded(name: string, waiter: Waiter): void {
    if (this.#state === "stopped") throw new NesoError("unavailable", "Server is stopping");
    this.#firstRequests!.add(name, waiter);
  }

  /** Gives what `read` does, after loading the model if it must be waited for. */
  withModel<T>(name: string, read: () => T): Promise<T> {
    return new Promise((resolve, fail) => {
      const proceed = () => resolve(read());
      if (this.mustWaitFor(name)) this.whenLoaded(name, { isGone: false, proceed, fail });
      else proceed();
    });
  }

  #inferOnceLoaded(
    request: InferRequest,
    sink: ResponseSink,
    submit = () => unlessRefused(this.#submit(request, sink)),
    from?: string,
  ): InferCall {
    const join = (waiter: Waiter) => this.#firstRequests!.add(request.modelName, waiter, from);
    return new WaitingCall(request, sink, this.#options.queueBudget, submit, join);
  }

  #submit(request: InferRequest, sink: ResponseSink): InferCall | NesoError {
    const model = this.#router.route(request);
    try {
      const call = model.offer(request, sink);
      return call instanceof NesoError ? naming(request, call) : call;
    } catch (error) {
      if (!(error instanceof NesoError)) throw error;
      return naming(request, error);
    }
  }

  async isReady(): Promise<boolean> {
    if (this.#state !== "serving") return false;
    if (!this.#options.strictReadiness) return true;
    if (!this.#lifecycle.isComplete) return false;
    return (await Promise.all(this.#router.all().map((model) => model.isShadow || model.isReady()))).every(
      Boolean,
    );
  }

  /** Rejects with the reason why the model is not ready. */
  async checkModelReady(name: string, version: VersionChoice): Promise<void> {
    // Clients ask before their first request, which is what loads it.
    if (this.#firstRequests && !this.#router.isServing(name)) return this.#firstRequests.checkLoadable(name);
    const model = this.#router.resolve(name, version);
    if (await model.isReady()) return;
    const why = "it has no running worker, or its readiness hook says so";
    throw new NesoError("unavailable", `model '${name}' version ${model.version} is not ready: ${why}`);
  }

  isModelReady(name: string, version: VersionChoice): Promise<boolean> {
    return this.checkModelReady(name, version).then(
      () => true,
      () => false,
    );
  }

  serverMetadata(): ServerMetadata {
    return { name: this.#options.id, version: packageVersion(), extensions: EXTENSIONS };
  }

  /** Also of a version that a request can still reach, though it does not serve. */
  modelConfig(name: string, version: VersionChoice): ModelConfig {
    return (
      this.#router.find(name, version)?.config ??
      this.#lifecycle.residency?.configOfEvicted(name, version) ??
      this.#router.resolve(name, version).config
    );
  }

  /** The folder of the version that serves, and then the model's own. */
  modelFolders(name: string, version = LATEST_VERSION): readonly string[] {
    return this.#router.resolve(name, version).folders;
  }

  /** A `drawnVersion`, if the model has a rollout. */
  drawVersion(name: string): number | undefined {
    return this.#router.drawVersion(name);
  }

  modelMetadata(name: string, version: VersionChoice): ModelMetadata {
    const model = this.#router.resolve(name, version);
    const versions = version === LATEST_VERSION ? this.#router.serving(name) : [model];
    const describe = (ports: Iterable<Port>) =>
      Array.from(ports, ({ name, datatype, shape }) => ({ name, datatype, shape: [...shape] }));
    return {
      name,
      versions: versions.map((served) => String(served.version)),
      platform: model.config.platform || model.config.backend,
      inputs: describe(model.interface.inputs.values()),
      outputs: describe(model.interface.outputs.values()),
    };
  }

  /** Every ready version of the model, or of all models if `name` is empty. */
  statistics(name: string, version: VersionChoice): ModelStatistics[] {
    let models = name === "" ? this.#router.all() : this.#router.serving(name);
    if (name !== "" && models.length === 0) {
      throw invalidArgument(`requested model ${quote(name)} is not available`);
    }
    if (name !== "" && version !== LATEST_VERSION) {
      const wanted = typeof version === "string" ? this.#router.resolve(name, version).version : version;
      models = models.filter((model) => model.version === wanted);
      if (models.length === 0) {
        throw invalidArgument(`requested model version is not available for model '${name}': ${version}`);
      }
    }
    const now = this.#options.clock.now();
    return models.map((model) => modelStatistics(model.config.name, model.version, model.stats, now));
  }

  /** Every version that takes requests. */
  loadedModels(): readonly ServedModel[] {
    return this.#router.all();
  }

  async gpuMemoryUsed(): Promise<number | undefined> {
    await this.#gpus.refresh(this.#options.clock.now());
    return this.#gpus.memoryUsed;
  }

  async repositoryIndex(readyOnly: boolean): Promise<IndexEntry[]> {
    const index = await this.repository.index();
    return readyOnly ? index.filter((entry) => entry.state === "READY") : index;
  }

  async metricsText(): Promise<string> {
    await this.#gpus.refresh(this.#options.clock.now());
    const text = new PrometheusText();
    const now = this.#options.clock.now();
    writeModelMetrics(text, this.#router.all(), this.#options.metrics, now);
    this.#lifecycle.rollouts.writeMetrics(text);
    this.#machine?.write(text, now);
    this.#gpus.write(text);
    this.#options.cache?.writeMetrics(text);
    this.#customMetrics.write(text);
    return text.toString();
  }
}
