// A model version's counters, in the form of Triton's statistics extension.
import type { ModelStats } from "./model-stats.js";

function duration(count: number, ms: number): { count: number; ns: number } {
  return { count, ns: Math.round(ms * 1e6) };
}

export type ModelStatistics = ReturnType<typeof modelStatistics>;

export function modelStatistics(name: string, version: number, stats: ModelStats, now: number) {
  const { successes, stageMs, lastInference, cache } = stats;
  // perf_analyzer divides by the three compute counts, and stops if they differ.
  const computed = successes - (cache?.hit.count ?? 0);
  const failures = Object.values(stats.failures).reduce((total, count) => total + count, 0);
  return {
    name,
    version: String(version),
    last_inference: lastInference === undefined ? 0 : Math.round(Date.now() - (now - lastInference)),
    inference_count: stats.rows,
    execution_count: stats.executions,
    inference_stats: {
      success: duration(successes, stageMs.request),
      fail: duration(failures, stats.failedMs),
      queue: duration(successes, stageMs.queue),
      compute_input: duration(computed, stageMs.compute_input),
      compute_infer: duration(computed, stageMs.compute_infer),
      compute_output: duration(computed, stageMs.compute_output),
      cache_hit: duration(cache?.hit.count ?? 0, cache?.hit.ms ?? 0),
      cache_miss: duration(cache?.miss.count ?? 0, cache?.miss.ms ?? 0),
    },
    response_stats: {},
    batch_stats: [...stats.batches]
      .sort(([a], [b]) => a - b)
      .map(([rows, { count, input, infer, output }]) => ({
        batch_size: rows,
        compute_input: duration(count, input),
        compute_infer: duration(count, infer),
        compute_output: duration(count, output),
      })),
    memory_usage: [],
  };
}
