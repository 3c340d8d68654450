// Neso's own scheduling options. They are entries in `parameters`, so that the config still loads in Triton.
import { ParameterReader } from "./parameters.js";
import type { ModelConfig } from "./types.js";

const LONGEST_TARGET_MS = 3_600_000;

export interface SchedulingOptions {
  readonly latencyTargetMs: number | undefined;
}

/** A backend that warns of unknown parameters passes its own reader, so that these count as known. */
export function schedulingOptions(
  config: ModelConfig,
  parameters = new ParameterReader(config),
): SchedulingOptions {
  return { latencyTargetMs: parameters.positive("latency_target_ms", LONGEST_TARGET_MS) };
}
