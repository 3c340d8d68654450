import type { ComputeTimes, Task } from "../backends/contract.js";
import type { Waiting } from "./batch-plan.js";

/** A request, as a scheduler sees it. */
export interface Job extends Task, Waiting<Job> {
  previous: Job | undefined;
  next: Job | undefined;
  pinnedTo?: object | undefined;
  /** It has left the queue, in this batch. */
  started(now: number, batch: readonly Job[]): void;
  /**
   * The batch that it was in has finished. Its last response may come before or after this.
   * True means that it was rescheduled, and goes back in the queue.
   */
  executed(times: ComputeTimes): boolean;
}

export interface Scheduler {
  /** Throws if the queue is full. */
  enqueue(job: Job): void;
  /** Takes a job back, unless it has already started. */
  withdraw(job: Job): boolean;
  /** No more are coming, so those that wait should not wait for a fuller batch. */
  flush(): void;
  /** An instance has become available. */
  wake(): void;
}

export interface BatchObserver {
  recordBatch(rows: number, times: ComputeTimes): void;
}
