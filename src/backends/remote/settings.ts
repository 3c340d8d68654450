import { ParameterReader } from "../../config/parameters.js";
import type { ModelConfig } from "../../config/types.js";
import { LONGEST_TIMER_MS } from "../../core/clock.js";
import type { ModelHost } from "../../core/host.js";
import type { Log } from "../../core/log.js";
import { parseBoolean, parseInteger } from "../../core/parse-text.js";
import { backendSetting, type LoadContext } from "../contract.js";
import { createOutputCheck, type OutputCheck } from "./output-check.js";

/** What a worker needs from the start, before its model's config is complete. */
export interface WorkerEnvironment {
  readonly modelName: string;
  readonly host: ModelHost;
  readonly imported?: LoadContext["imported"];
  readonly abandoned: AbortSignal;
  readonly log: Log;
}

/** How a model's workers serve. */
export interface ServingSettings {
  readonly decoupled: boolean;
  readonly concurrentExecutions: number;
  /** A worker that holds this many requests is given no further batch. */
  readonly mostStreams?: number;
  readonly executionTimeoutMs: number | undefined;
  /** How long a worker may take to finalize, and the least that it may take to restart. */
  readonly stubTimeoutMs: number;
  readonly checkOutputs: OutputCheck;
}

/** The parameters that apply to workers whose batches are `joined`. */
export const JOINED_PARAMETERS = ["check_outputs", "execution_timeout_ms"];

/** As many as python/neso_worker lets `async` executions overlap. */
const OPEN_BATCHES = 1024;
const MOST_STREAMS = 65_536;

export function streamLimit(config: ModelConfig): number | undefined {
  return new ParameterReader(config).integer("max_concurrent_streams", 1, MOST_STREAMS);
}

/** A decoupled model that returns from `execute` at once would empty its queue, which then bounds nothing. */
export function boundingStreams(settings: ServingSettings, config: ModelConfig): ServingSettings {
  // A stream of a sequence may end only with a later request, which must then not wait for it.
  if (!settings.decoupled || config.sequence_batching) return settings;
  const usual = Math.min(OPEN_BATCHES * Math.max(1, config.max_batch_size), MOST_STREAMS);
  return { ...settings, mostStreams: streamLimit(config) ?? usual };
}

export function servingSettings(
  config: ModelConfig,
  settings: LoadContext["settings"],
  joined = false,
): ServingSettings {
  const parameters = new ParameterReader(config);
  const seconds = (text: string) => parseInteger(text, 1, 86_400);
  const strict =
    parameters.boolean("check_outputs") ??
    backendSetting(settings, "check-outputs", parseBoolean, "true or false");
  return {
    decoupled: config.model_transaction_policy?.decoupled ?? false,
    concurrentExecutions: joined ? 1 : (parameters.integer("max_concurrent_executions", 1, 4096) ?? 1),
    executionTimeoutMs: parameters.integer("execution_timeout_ms", 0, LONGEST_TIMER_MS) || undefined,
    stubTimeoutMs:
      1000 * (backendSetting(settings, "stub-timeout-seconds", seconds, "from 1 to 86400") ?? 30),
    checkOutputs: createOutputCheck(config, strict ?? true, joined),
  };
}
