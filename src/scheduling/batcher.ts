import type { Instance } from "../backends/contract.js";
import type { Alarm, Clock } from "../core/clock.js";
import { NesoError } from "../core/error.js";
import { type BatchLimits, oldestFor, planBatch } from "./batch-plan.js";
import { Queue } from "./queue.js";
import type { BatchObserver, Job, Scheduler } from "./scheduler.js";

export const MAX_QUEUED_REQUESTS = 65_536;

/** After this long without yielding, batches that run on the event loop let sockets have a turn. */
const LONGEST_DISPATCH_MS = 5;

/** While requests come one at a time, a run this short costs less than waiting to see if more will. */
const QUICK_RUN_MS = 0.05;

/**
 * The default scheduler and the dynamic batcher: one queue, from which each free instance pulls a batch.
 * Batches are formed only when one can start, so they grow by themselves under load.
 */
export class Batcher implements Scheduler {
  readonly #queue = new Queue<Job>();
  readonly #free: Instance[];
  readonly #clock: Clock;
  readonly #alarm: Alarm;
  readonly #observer: BatchObserver;
  #limits: BatchLimits;
  #dispatchPending = false;
  #dispatching = false;
  /** Requests in this turn of the event loop, and whether the last turn with any had just one. */
  #arrivals = 0;
  #arrivingAlone = false;
  #quick = false;

  constructor(instances: readonly Instance[], limits: BatchLimits, clock: Clock, observer: BatchObserver) {
    this.#free = [...instances];
    this.#limits = limits;
    this.#clock = clock;
    this.#alarm = clock.createAlarm(this.#dispatch);
    this.#observer = observer;
  }

  enqueue(job: Job): void {
    if (this.#queue.length >= MAX_QUEUED_REQUESTS) {
      throw new NesoError("unavailable", `Exceeds maximum queue size of ${MAX_QUEUED_REQUESTS} requests`);
    }
    this.#queue.push(job);
    if (this.#free.length === 0) return;
    if (this.#arrivals++ === 0 && this.#arrivingAlone && this.#quick) this.#clock.beforeIo(this.#dispatch);
    this.#dispatchAfterIo();
  }

  withdraw(job: Job): boolean {
    const withdrawn = this.#queue.remove(job);
    if (this.#queue.length === 0) this.#alarm.clear();
    // Those that are left may now make a preferred size.
    else if (withdrawn && this.#free.length > 0) this.#dispatchAfterIo();
    return withdrawn;
  }

  flush(): void {
    this.#limits = { ...this.#limits, maxDelayMs: 0 };
    this.#alarm.clear();
    this.#dispatch();
  }

  wake(): void {
    this.#dispatchAfterIo();
  }

  /** Waiting for the other sockets lets a batch form with no added delay. */
  #dispatchAfterIo(): void {
    if (this.#dispatchPending) return;
    this.#dispatchPending = true;
    this.#clock.afterIo(this.#afterIo);
  }

  readonly #afterIo = (): void => {
    this.#dispatchPending = false;
    this.#arrivingAlone = this.#arrivals === 1;
    this.#arrivals = 0;
    this.#dispatch();
  };

  readonly #dispatch = (): void => {
    // An instance that finishes within `execute` comes back here; the loop below goes on for it.
    if (this.#dispatching || this.#queue.first === undefined) return;
    this.#dispatching = true;
    const began = this.#clock.now();
    try {
      let wakeAt = Infinity;
      for (let index = 0, now = began; index < this.#free.length && this.#queue.first; ) {
        const instance = this.#free[index]!;
        const oldest = instance.available === false ? undefined : oldestFor(this.#queue.first, instance);
        const plan = oldest ? planBatch(oldest, this.#limits, now, instance) : Infinity;
        if (typeof plan === "number") {
          wakeAt = Math.min(wakeAt, plan);
          index++;
          continue;
        }
        if (index === 0) this.#free.shift();
        else this.#free.splice(index, 1);
        this.#execute(instance, plan, now);
        now = this.#clock.now();
        if (now - began > LONGEST_DISPATCH_MS) {
          this.#dispatchAfterIo();
          return;
        }
      }
      if (wakeAt < Infinity) this.#alarm.set(wakeAt);
      else if (this.#limits.maxDelayMs > 0) this.#alarm.clear();
    } finally {
      this.#dispatching = false;
    }
  };

  #execute(instance: Instance, jobs: Job[], now: number): void {
    let rows = 0;
    for (const job of jobs) {
      this.#queue.remove(job);
      job.started(now, jobs);
      rows += job.rows;
    }
    instance.execute(jobs, (times) => {
      this.#quick = times.infer < QUICK_RUN_MS;
      this.#observer.recordBatch(rows, times);
      for (const job of jobs) {
        if (!job.executed(times)) continue;
        // The model keeps its progress in the instance.
        job.pinnedTo = instance;
        this.#queue.push(job);
      }
      this.#free.push(instance);
      this.#dispatch();
    });
  }
}
