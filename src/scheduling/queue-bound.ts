import { NesoError } from "../core/error.js";
import type { Job } from "./scheduler.js";

export const MAX_QUEUED_REQUESTS = 65_536;

/**
 * A queue this long is full, unless it is moving so fast that this is only a burst. It is also as many as one
 * gRPC stream may have open, so a job that pours its data down a stream is slowed and never refused.
 */
export const CROWDED_REQUESTS = 1024;
export const CROWDED_WAIT_MS = 250;

/** When a queue is full. */
export class QueueBound {
  readonly #size: number;
  readonly #crowded: number;

  /** `size` is the user's bound, or 0. Without one, there is room for at least `leastRoom` requests. */
  constructor(size: number, leastRoom = 0) {
    this.#size = size || MAX_QUEUED_REQUESTS;
    this.#crowded = size ? Infinity : Math.max(CROWDED_REQUESTS, leastRoom);
  }

  /** Throws if the job may not join `waiting` others, the first of which came at `oldestArrival`. */
  check(job: Job, waiting: number, oldestArrival: number): void {
    if (waiting >= this.#size) {
      throw new NesoError("unavailable", `Exceeds maximum queue size of ${this.#size} requests`);
    }
    // Refusing a step of a pipeline would waste the steps before it, so pipelines are refused at their door.
    if (waiting < this.#crowded || job.holds || job.arrival - oldestArrival < CROWDED_WAIT_MS) return;
    throw new NesoError(
      "unavailable",
      `Exceeds maximum queue size: the model is overloaded, with ${waiting} requests waiting ` +
        "(max_queue_size or --max-queue-size sets another bound)",
    );
  }
}
