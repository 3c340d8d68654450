import type { ModelConfig } from "../../config/types.js";
import type { Clock } from "../../core/clock.js";
import { invalidArgument, quote } from "../../core/error.js";
import type { Log } from "../../core/log.js";
import { didYouMean } from "../../core/suggest.js";
import type { ModelStats } from "../../telemetry/model-stats.js";
import type { PrometheusText } from "../../telemetry/prometheus.js";
import type { Scheduler } from "../scheduler.js";
import type { OpenStore } from "./store.js";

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

const KINDS = new Map<string, () => Promise<OpenStore>>([
  ["local", async () => (await import("./local.js")).openLocal],
  ["redis", async () => (await import("./redis/store.js")).openRedis],
]);

export async function openCache(
  { kind, settings }: CacheSettings,
  clock: Clock,
  log: Log,
): Promise<ResponseCache> {
  const load = KINDS.get(kind);
  if (load === undefined) {
    const hint = didYouMean(kind, KINDS.keys()) || `; the caches are ${[...KINDS.keys()].join(" and ")}`;
    throw invalidArgument(`--cache-config: there is no cache ${quote(kind)}${hint}`);
  }
  const [openStore, { Cache }] = await Promise.all([load(), import("./cache.js")]);
  return new Cache(await openStore(settings, clock, log), clock);
}
