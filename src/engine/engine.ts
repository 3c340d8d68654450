import type { ModelConfig } from "../config/types.js";
import type { Datatype } from "../core/datatype.js";
import { invalidArgument, NesoError, quote } from "../core/error.js";
import { type InferCall, type InferRequest, LATEST_VERSION, type ResponseSink } from "../core/request.js";
import { packageVersion } from "../platform/package-files.js";
import { Reconciler, UNLOADED } from "../repository/reconciler.js";
import { type IndexEntry, Repository } from "../repository/repository.js";
import type { ModelSource } from "../repository/source.js";
import { MachineMetrics } from "../telemetry/machine-metrics.js";
import { writeModelMetrics } from "../telemetry/model-metrics.js";
import { PrometheusText } from "../telemetry/prometheus.js";
import { type ModelStatistics, modelStatistics } from "../telemetry/statistics.js";
import type { Port } from "./interface.js";
import { type LoadEnvironment, loadModel } from "./load-model.js";
import type { ServedModel } from "./served-model.js";

export type { IndexEntry };

export interface EngineOptions extends LoadEnvironment {
  readonly id: string;
  readonly sources: readonly ModelSource[];
  readonly strictReadiness: boolean;
  readonly concurrentLoads: number;
  readonly loadRetries: number;
}

export interface TensorMetadata {
  name: string;
  datatype: Datatype;
  shape: number[];
}

export interface ModelMetadata {
  name: string;
  versions: string[];
  platform: string;
  inputs: TensorMetadata[];
  outputs: TensorMetadata[];
}

/** Only what is built: clients choose what to call from this list. */
const EXTENSIONS = [
  "classification",
  "model_repository",
  "model_configuration",
  "binary_tensor_data",
  "parameters",
  "statistics",
];

/** The one API that protocols and the embedding program use. */
export class Engine {
  readonly #options: EngineOptions;
  readonly #reconciler: Reconciler<ServedModel>;
  readonly #machine: MachineMetrics | undefined;
  readonly repository: Repository<ServedModel>;
  #state: "starting" | "serving" | "draining" | "stopped" = "starting";

  constructor(options: EngineOptions) {
    const { log, metrics, clock } = options;
    this.#options = options;
    this.#reconciler = new Reconciler({
      load: (spec, version) => loadModel(spec, version, options),
      concurrentLoads: options.concurrentLoads,
      retries: options.loadRetries,
      log,
    });
    this.repository = new Repository(options.sources, this.#reconciler, log);
    this.#machine = metrics.cpu ? new MachineMetrics(metrics.intervalMs, clock.now()) : undefined;
  }

  async start(): Promise<void> {
    await this.repository.loadAll();
    this.#state = "serving";
  }

  /** Turns unready and stops holding requests back for batches, but still serves them. */
  drain(): void {
    if (this.#state !== "stopped") this.#state = "draining";
    for (const model of this.#servedModels()) model.flush();
  }

  /** Refuses new requests, waits for the accepted ones, and unloads every model. */
  async stop(): Promise<void> {
    this.#state = "stopped";
    await this.repository.unloadAll();
  }

  /**
   * Throws if the request is refused. Otherwise the sink hears how it ends, never before this returns.
   * The request's tensors are borrowed for this call.
   */
  infer(request: InferRequest, sink: ResponseSink): InferCall {
    if (this.#state === "stopped") throw new NesoError("unavailable", "Server is stopping");
    const model = this.#reconciler.resolve(request.modelName, request.modelVersion);
    try {
      return model.infer(request, sink);
    } catch (error) {
      if (!(error instanceof NesoError)) throw error;
      const id = request.id === "" ? "<id_unknown>" : quote(request.id).slice(1, -1);
      throw new NesoError(error.code, `[request id: ${id}] ${error.message}`);
    }
  }

  isReady(): boolean {
    if (this.#state !== "serving") return false;
    if (!this.#options.strictReadiness) return true;
    return this.#reconciler
      .names()
      .flatMap((name) => this.#reconciler.statuses(name))
      .every(({ state, reason }) => state === "READY" || state === "UNLOADING" || reason === UNLOADED);
  }

  /** Throws the reason why the model is not ready. */
  checkModelReady(name: string, version: number): void {
    this.#reconciler.resolve(name, version);
  }

  serverMetadata(): { name: string; version: string; extensions: string[] } {
    return { name: this.#options.id, version: packageVersion(), extensions: EXTENSIONS };
  }

  modelConfig(name: string, version: number): ModelConfig {
    return this.#reconciler.resolve(name, version).config;
  }

  modelMetadata(name: string, version: number): ModelMetadata {
    const model = this.#reconciler.resolve(name, version);
    const versions = version === LATEST_VERSION ? this.#reconciler.serving(name) : [model];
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
    let models = name === "" ? this.#servedModels() : this.#reconciler.serving(name);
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

  /** Models are loaded once, at the start; Triton refuses these calls in that mode with the same words. */
  refuseModelControl(): never {
    throw new NesoError(
      "unavailable",
      "explicit model load / unload is not allowed if polling is enabled or the control mode is 'none'",
    );
  }

  metricsText(): string {
    const text = new PrometheusText();
    const now = this.#options.clock.now();
    writeModelMetrics(text, this.#servedModels(), this.#options.metrics, now);
    this.#machine?.write(text, now);
    return text.toString();
  }

  #servedModels(): ServedModel[] {
    return this.#reconciler.names().flatMap((name) => this.#reconciler.serving(name));
  }
}
