import type { Instance } from "../backends/contract.js";
import type { ModelConfig } from "../config/types.js";
import type { Log } from "../core/log.js";
import type { ModelStats } from "../telemetry/model-stats.js";

/** Reads the model's samples, and gives the function that runs them on an instance that is about to serve. */
export async function prepareWarmUp(
  config: ModelConfig,
  _modelDirectory: string,
  _stats: ModelStats,
  log: Log,
): Promise<(instance: Instance, instanceName: string) => Promise<void>> {
  if (config.model_warmup.length > 0)
    log.warn(`model '${config.name}' ignores model_warmup: not supported yet`);
  return async () => {};
}
