import type { ModelConfig } from "../../config/types.js";
import type { Clock } from "../../core/clock.js";
import { NesoError } from "../../core/error.js";
import type { Log } from "../../core/log.js";
import type { ModelStats } from "../../telemetry/model-stats.js";
import type { PrometheusText } from "../../telemetry/prometheus.js";
import type { Scheduler } from "../scheduler.js";

/** `--cache-config=<kind>,<key>=<value>`. */
export interface CacheSettings {
  readonly kind: string;
  readonly settings: Readonly<Record<string, string>>;
}

export interface CachedModel {
  readonly config: ModelConfig;
  readonly version: number;
  /** Stands for the files that this version was loaded from, and for an ensemble those of its steps now. */
  readonly revision: () => string;
  readonly stats: ModelStats;
}

export interface ResponseCache {
  /** A scheduler that answers what it can from the cache, and passes the rest to `inner`. */
  inFrontOf(inner: Scheduler, model: CachedModel): Scheduler;
  writeMetrics(text: PrometheusText): void;
  close(): Promise<void>;
}

export async function openCache(_settings: CacheSettings, _clock: Clock, _log: Log): Promise<ResponseCache> {
  throw new NesoError("unsupported", "--cache-config is not supported yet");
}
