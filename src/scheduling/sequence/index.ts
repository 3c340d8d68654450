import type { ModelConfig } from "../../config/types.js";
import { validateSequenceBatching } from "../../config/validate-sequence.js";
import type { Clock } from "../../core/clock.js";
import type { Log } from "../../core/log.js";
import type { BatchObserver, InstanceScheduler } from "../scheduler.js";
import { SequenceBatcher } from "./batcher.js";
import { loadInitialStates, type ReadFile } from "./initial-state.js";
import { sequenceRules } from "./rules.js";

export interface SequenceEnvironment {
  readonly readFile: ReadFile;
  /** `--max-queue-size`, or 0. */
  readonly maxQueueSize: number;
  readonly clock: Clock;
  readonly observer: BatchObserver;
  readonly log: Log;
}

/** Throws if the config's `sequence_batching` is at fault. */
export async function createSequenceBatcher(
  config: ModelConfig,
  { readFile, maxQueueSize, clock, observer, log }: SequenceEnvironment,
): Promise<InstanceScheduler> {
  validateSequenceBatching(config);
  if (config.sequence_batching!.state.some((state) => state.use_growable_memory)) {
    log.warn(`model '${config.name}' ignores use_growable_memory: it runs on the CPU`);
  }
  const states = await loadInitialStates(config, readFile);
  return new SequenceBatcher(sequenceRules(config, states, maxQueueSize), clock, observer, log);
}
