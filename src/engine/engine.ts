import type { ModelConfig } from "../config/types.js";
import { invalidArgument, NesoError, quote } from "../core/error.js";
import type { ModelHost } from "../core/host.js";
import type { ModelMetadata, ServerMetadata } from "../core/metadata.js";
import { type InferCall, type InferRequest, LATEST_VERSION, type ResponseSink } from "../core/request.js";
import { packageVersion } from "../platform/package-files.js";
import { Catalog } from "../repository/catalog.js";
import type { IndexEntry } from "../repository/model-index.js";
import { Poller } from "../repository/poller.js";
import { Reconciler } from "../repository/reconciler.js";
import { Repository } from "../repository/repository.js";
import { isFailure } from "../repository/serving-table.js";
import type { ModelSource, ModelSpec, VersionSpec } from "../repository/source.js";
import { CustomMetrics } from "../telemetry/custom-metrics.js";
import { MachineMetrics } from "../telemetry/machine-metrics.js";
import { writeModelMetrics } from "../telemetry/model-metrics.js";
import { PrometheusText } from "../telemetry/prometheus.js";
import { type ModelStatistics, modelStatistics } from "../telemetry/statistics.js";
import { stalledSlots } from "./call-graph.js";
import type { Port } from "./interface.js";
import { type LoadEnvironment, loadModel } from "./load-model.js";
import { ModelCalls } from "./model-calls.js";
import { type ControlMode, ModelControl } from "./model-control.js";
import { Router } from "./router.js";
import type { ServedModel } from "./served-model.js";

export type { IndexEntry };

export interface EngineOptions extends LoadEnvironment {
  readonly id: string;
  readonly sources: readonly ModelSource[];
  readonly controlMode: ControlMode;
  /** The models to load at the start, where that is not all of them. */
  readonly startupModels: readonly string[] | undefined;
  readonly pollIntervalMs: number;
  readonly namespacing: boolean;
  /** Whether other servers see the cache too, so that versions must be known by their contents. */
  readonly sharesCache: boolean;
  readonly strictReadiness: boolean;
  readonly concurrentLoads: number;
  readonly loadRetries: number;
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
];

/** The one API that protocols and the embedding program use. */
export class Engine {
  readonly #options: EngineOptions;
  readonly #reconciler: Reconciler<ServedModel>;
  readonly #router: Router;
  readonly #poller: Poller<ServedModel> | undefined;
  readonly #machine: MachineMetrics | undefined;
  readonly #calls: ModelCalls;
  readonly #customMetrics = new CustomMetrics();
  readonly repository: Repository<ServedModel>;
  readonly control: ModelControl;
  #state: "starting" | "serving" | "draining" | "stopped" = "starting";

  constructor(options: EngineOptions) {
    const { log, metrics, clock, controlMode, backendSettings, autoComplete } = options;
    this.#options = options;
    this.#reconciler = new Reconciler({
      load: (spec, version, id) => this.#load(spec, version, id),
      concurrentLoads: options.concurrentLoads,
      retries: options.loadRetries,
      log,
    });
    this.repository = new Repository(this.#reconciler, {
      catalog: new Catalog(options.sources, options.namespacing),
      followsChanges: controlMode !== "none",
      isPolled: controlMode === "poll",
      revisionSalt: options.sharesCache
        ? JSON.stringify([packageVersion(), backendSettings, autoComplete])
        : undefined,
      log,
    });
    this.#router = new Router(this.#reconciler, this.repository);
    this.control = new ModelControl(this.repository, controlMode);
    this.#poller = controlMode === "poll" ? new Poller(this.repository, log) : undefined;
    this.#calls = new ModelCalls(options.limiter);
    this.#machine = metrics.cpu ? new MachineMetrics(metrics.intervalMs, clock.now()) : undefined;
  }

  async #load(spec: ModelSpec, version: VersionSpec, id: string): Promise<ServedModel> {
    /** Set while it loads, when what it asks for may in turn be waiting for it. */
    let waiter: string | undefined = id;
    let model: ServedModel | undefined;
    const host: ModelHost = {
      infer: (request, sink, holds, stall) =>
        this.#calls.infer(
          spec.name,
          (sent) => this.#router.route(sent),
          request,
          sink,
          stall && model ? [...holds, ...stalledSlots(model, stall)] : holds,
        ),
      loadModel: (name, override) => this.control.load(name, override, waiter),
      unloadModel: (name, unloadDependents) => this.control.unload(name, unloadDependents, waiter),
      isModelReady: (name, wanted) => this.isModelReady(name, wanted),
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
    await this.#poller?.prime();
    await this.repository.start(this.#options.startupModels);
    this.#state = "serving";
    if (this.#options.pollIntervalMs > 0) void this.#poller?.run(this.#options.pollIntervalMs);
  }

  /** The first step of stopping. Requests are served as before. */
  turnUnready(): void {
    if (this.#state !== "stopped") this.#state = "draining";
    this.#poller?.stop();
  }

  /** Stops holding requests back for batches, but still serves them. */
  drain(): void {
    this.turnUnready();
    for (const model of this.#router.all(true)) model.flush();
  }

  /** Refuses new requests, waits for the accepted ones, and unloads every model. */
  async stop(): Promise<void> {
    this.#state = "stopped";
    this.drain();
    // A request in one model may still call another, so none is unloaded until all are idle.
    while (this.#router.all().some((model) => !model.isIdle)) {
      await Promise.all(this.#router.all().map((model) => model.idle()));
    }
    this.control.stop();
    await this.repository.unloadAll();
    await this.#options.cache?.close();
  }

  /**
   * Throws if the request is refused. Otherwise the sink hears how it ends, never before this returns.
   * The request's tensors are borrowed for this call.
   */
  infer(request: InferRequest, sink: ResponseSink): InferCall {
    if (this.#state === "stopped") throw new NesoError("unavailable", "Server is stopping");
    const model = this.#router.route(request);
    try {
      return model.infer(request, sink);
    } catch (error) {
      if (!(error instanceof NesoError)) throw error;
      const id = request.id === "" ? "<id_unknown>" : quote(request.id).slice(1, -1);
      throw new NesoError(error.code, `[request id: ${id}] ${error.message}`);
    }
  }

  async isReady(): Promise<boolean> {
    if (this.#state !== "serving") return false;
    if (!this.#options.strictReadiness) return true;
    if (this.repository.lacksVersions) return false;
    if (!this.#reconciler.ids().every((id) => this.#isAsItOughtToBe(id))) return false;
    return (await Promise.all(this.#router.all().map((model) => model.isReady()))).every(Boolean);
  }

  /** Every replica sees the same update, so one that is loading, or was polled and failed, must not unready them all. */
  #isAsItOughtToBe(id: string): boolean {
    const serves = this.#reconciler.isServing(id);
    if (serves && this.#poller) return true;
    return !this.#reconciler
      .statuses(id)
      .some((status) => isFailure(status) || (status.state === "LOADING" && !serves));
  }

  /** Rejects with the reason why the model is not ready. */
  async checkModelReady(name: string, version: number): Promise<void> {
    const model = this.#router.resolve(name, version);
    if (await model.isReady()) return;
    const why = "it has no running worker, or its readiness hook says so";
    throw new NesoError("unavailable", `model '${name}' version ${model.version} is not ready: ${why}`);
  }

  isModelReady(name: string, version: number): Promise<boolean> {
    return this.checkModelReady(name, version).then(
      () => true,
      () => false,
    );
  }

  serverMetadata(): ServerMetadata {
    return { name: this.#options.id, version: packageVersion(), extensions: EXTENSIONS };
  }

  modelConfig(name: string, version: number): ModelConfig {
    return (this.#router.lingering(name, version) ?? this.#router.resolve(name, version)).config;
  }

  modelMetadata(name: string, version: number): ModelMetadata {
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
  statistics(name: string, version: number): ModelStatistics[] {
    let models = name === "" ? this.#router.all() : this.#router.serving(name);
    if (name !== "" && models.length === 0) {
      throw invalidArgument(`requested model ${quote(name)} is not available`);
    }
    if (name !== "" && version !== LATEST_VERSION) {
      models = models.filter((model) => model.version === version);
      if (models.length === 0) {
        throw invalidArgument(`requested model version is not available for model '${name}': ${version}`);
      }
    }
    const now = this.#options.clock.now();
    return models.map((model) => modelStatistics(model.config.name, model.version, model.stats, now));
  }

  async repositoryIndex(readyOnly: boolean): Promise<IndexEntry[]> {
    const index = await this.repository.index();
    return readyOnly ? index.filter((entry) => entry.state === "READY") : index;
  }

  metricsText(): string {
    const text = new PrometheusText();
    const now = this.#options.clock.now();
    writeModelMetrics(text, this.#router.all(), this.#options.metrics, now);
    this.#machine?.write(text, now);
    this.#options.cache?.writeMetrics(text);
    this.#customMetrics.write(text);
    return text.toString();
  }
}
