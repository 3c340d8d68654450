import { configError } from "../../config/location.js";
import type { ModelConfig } from "../../config/types.js";
import type { Clock } from "../../core/clock.js";
import type { Log } from "../../core/log.js";
import type { BatchObserver, InstanceScheduler } from "../scheduler.js";

export interface SequenceEnvironment {
  /** Reads a file by its path within the model's folder. Undefined if it is not there. */
  readonly readFile: (path: string, mostBytes: number) => Promise<Uint8Array | undefined>;
  /** `--max-queue-size`, or 0. */
  readonly maxQueueSize: number;
  readonly clock: Clock;
  readonly observer: BatchObserver;
  readonly log: Log;
}

/** Throws if the config's `sequence_batching` is at fault. */
export async function createSequenceBatcher(
  config: ModelConfig,
  _environment: SequenceEnvironment,
): Promise<InstanceScheduler> {
  throw configError(config, "sequence_batching", "sequence_batching is not supported yet");
}
