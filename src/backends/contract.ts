import type { ModelConfig } from "../config/types.js";
import type { NesoError } from "../core/error.js";
import type { Log } from "../core/log.js";
import type { Parameters } from "../core/request.js";
import type { Tensor } from "../core/tensor.js";

/** One validated request, as a backend sees it. It must be ended exactly once, with `final` set. */
export interface Task {
  /** In the config's order and reshaped, without the optional ones that were left out. */
  readonly inputs: readonly Tensor[];
  readonly outputNames: readonly string[];
  /** The size of the batch dimension, or 1 for a model that has none. */
  readonly rows: number;
  /** The tensors are borrowed for this call. False means that the receiver is falling behind. */
  respond(outputs: readonly Tensor[] | undefined, final: boolean, parameters?: Parameters): boolean;
  fail(error: NesoError, final: boolean): void;
}

/** Milliseconds spent preparing a batch, in the model, and taking its results apart. */
export interface ComputeTimes {
  readonly input: number;
  readonly infer: number;
  readonly output: number;
}

export interface Instance {
  /**
   * Runs one batch, and never throws. `finished` is called exactly once, when the instance can take
   * another; calling it before answering lets the next batch compute while these answers are encoded.
   * A task's inputs stay valid until both that call and the task's end.
   */
  execute(tasks: readonly Task[], finished: (times: ComputeTimes) => void): void;
}

export interface BackendModel {
  /** Called once the completed config has been validated. Gives the instances that take requests. */
  start(): Promise<Instance[]>;
  /** Called when no task is left, or when a later step of loading failed. */
  close(): Promise<void>;
}

export interface LoadContext {
  /** This version's own copy, which the backend completes in place. */
  readonly config: ModelConfig;
  readonly version: number;
  readonly modelDirectory: string;
  readonly versionDirectory: string;
  readonly autoComplete: boolean;
  readonly defaultMaxBatchSize: number;
  /** `--backend-config` values: those for all backends, overlaid with those for this one. */
  readonly settings: Readonly<Record<string, string>>;
  readonly log: Log;
}

export interface Backend {
  open(context: LoadContext): Promise<BackendModel>;
}

/** How many instances take requests. A passive one never does. */
export function activeInstanceCount(config: ModelConfig): number {
  return config.instance_group.reduce((count, group) => count + (group.passive ? 0 : group.count), 0);
}
