// A model that runs in workers. Each language's backend only says how to start one.
import { normalizeConfig } from "../../config/normalize.js";
import { parseConfigJson } from "../../config/read.js";
import type { ModelConfig } from "../../config/types.js";
import { unjoinedBatchWarnings } from "../../config/validate-tensors.js";
import { configToJson } from "../../config/write.js";
import type { Placement } from "../../platform/placement.js";
import type { Connect } from "../../workers/connection.js";
import type { FrameworkOptions, ImportOptions, ImportResult } from "../../workers/protocol.js";
import {
  type BackendModel,
  type Instance,
  type InstanceIdentity,
  type LoadContext,
  placementOf,
} from "../contract.js";
import { RemoteInstance } from "./instance.js";
import { boundingStreams, servingSettings } from "./settings.js";
import { RemoteWorker } from "./worker.js";

/** For workers that run a framework's file, and are given whole batches. */
export interface RemoteFramework {
  readonly options: Omit<FrameworkOptions, "describe">;
  /** Hears what the first worker found in the file, and completes the config from it. */
  described(description: unknown): void;
  binding(): unknown;
}

export interface RemoteLanguage {
  readonly modelFile: string;
  readonly framework?: RemoteFramework | undefined;
  /** For workers that keep no count of a decoupled model's open streams. */
  readonly needsStreamBound?: boolean;
  /** `imported` is what the first worker found, and is absent for that worker itself. */
  connect(
    instanceName: string,
    imported: ImportResult | undefined,
    placement: Placement | undefined,
  ): Connect;
}

function adoptConfig(config: ModelConfig, json: string): void {
  const completed = parseConfigJson(json);
  normalizeConfig(completed, { modelName: config.name, versionFiles: [config.default_model_filename] });
  for (const field of Object.keys(config)) Reflect.deleteProperty(config, field);
  Object.assign(config, completed);
}

class RemoteModel implements BackendModel {
  readonly #context: LoadContext;
  readonly #language: RemoteLanguage;
  readonly #instances = new Set<RemoteInstance>();
  /** Those that have started, and are not passive. */
  readonly #active = new Set<RemoteInstance>();
  #imported!: ImportResult;
  readonly #openedAt = performance.now();
  /** The worker that first imported the model. It goes on to serve if it may, which saves an import. */
  #first: { name: string; placement: Placement | undefined; worker: RemoteWorker } | undefined;

  constructor(context: LoadContext, language: RemoteLanguage) {
    this.#context = context;
    this.#language = language;
  }

  #createWorker(name: string): RemoteWorker {
    const { config, host, imported, abandoned, log } = this.#context;
    return new RemoteWorker(name, { modelName: config.name, host, imported, abandoned, log });
  }

  #importOptions(isFirst: boolean): ImportOptions {
    const { config, modelDirectory, versionDirectory, autoComplete } = this.#context;
    const { modelFile, framework } = this.#language;
    return {
      modelName: config.name,
      modelFile,
      modelDirectory,
      versionDirectory,
      configToComplete: isFirst && autoComplete && !framework ? configToJson(config) : null,
      framework: framework && { ...framework.options, describe: isFirst },
      reportsImports: this.#context.imported && true,
    };
  }

  async open(): Promise<void> {
    const { config, hostPolicies } = this.#context;
    const group = config.instance_group[0]!;
    const name = `${group.name}_0`;
    const placement = placementOf(group, hostPolicies);
    const worker = this.#createWorker(name);
    this.#first = { name, placement, worker };
    const options = this.#importOptions(true);
    this.#imported = await worker.open(this.#language.connect(name, undefined, placement), options);
    if (this.#imported.config !== null) adoptConfig(config, this.#imported.config);
    const { framework } = this.#language;
    if (framework) framework.described(this.#imported.description);
    else for (const warning of unjoinedBatchWarnings(config)) this.#context.log.warn(warning);
    if (!this.#imported.reusable) await this.#dismissFirst();
  }

  async #dismissFirst(): Promise<void> {
    await this.#first?.worker.kill("was no longer needed");
    this.#first = undefined;
  }

  async start(identities: readonly InstanceIdentity[], availabilityChanged: () => void): Promise<Instance[]> {
    const { config, version, abandoned, log } = this.#context;
    const { framework, needsStreamBound } = this.#language;
    const usual = servingSettings(config, this.#context.settings, framework !== undefined);
    const settings = needsStreamBound ? boundingStreams(usual, config) : usual;
    const shared = {
      config: configToJson(config),
      modelVersion: String(version),
      binding: framework?.binding(),
    };
    const began = this.#instances.size === 0 ? this.#openedAt : performance.now();
    const leader = identities[0]!;
    if (this.#first?.name !== leader.name || this.#first.placement !== leader.placement)
      await this.#dismissFirst();
    const opened = this.#first?.worker;
    this.#first = undefined;

    const instances = identities.map(({ name, group, placement, deviceId }, index) => {
      const instanceKind = deviceId !== undefined ? "GPU" : group.kind === "KIND_MODEL" ? "MODEL" : "CPU";
      const instanceDeviceId = String(deviceId ?? 0);
      const createWorker = () => this.#createWorker(name);
      const instance: RemoteInstance = new RemoteInstance((index === 0 && opened) || createWorker(), {
        name,
        concurrency: settings.concurrentExecutions,
        log,
        abandoned,
        stubTimeoutMs: settings.stubTimeoutMs,
        createWorker,
        availabilityChanged,
        allDown: () => [...this.#active].every((other) => other.restartFailure !== undefined),
        prepare: async (worker) => {
          if (worker !== opened) {
            await worker.open(
              this.#language.connect(name, this.#imported, placement),
              this.#importOptions(false),
            );
          }
          await worker.initialize(
            { ...shared, instanceName: name, instanceKind, instanceDeviceId },
            settings,
          );
        },
        closing: () => {
          this.#instances.delete(instance);
          this.#active.delete(instance);
        },
      });
      this.#instances.add(instance);
      return instance;
    });
    const started = await Promise.allSettled(instances.map((instance) => instance.start(began)));
    const failed = started.find((outcome) => outcome.status === "rejected");
    if (failed) {
      await Promise.all(instances.map((instance) => instance.close()));
      throw failed.reason;
    }
    for (const [index, instance] of instances.entries()) {
      if (!identities[index]!.group.passive) this.#active.add(instance);
    }
    return instances;
  }

  async isReady(): Promise<boolean> {
    const up = [...this.#active].filter((instance) => instance.isUp);
    if (up.length === 0 || !this.#imported.probe) return up.length > 0;
    return (await Promise.all(up.map((instance) => instance.probe()))).every(Boolean);
  }

  async close(): Promise<void> {
    await this.#dismissFirst();
    await Promise.all([...this.#instances].map((instance) => instance.close()));
  }
}

export async function openRemoteModel(context: LoadContext, language: RemoteLanguage): Promise<BackendModel> {
  const model = new RemoteModel(context, language);
  try {
    await model.open();
  } catch (error) {
    await model.close();
    throw error;
  }
  return model;
}
