import type { Alarm, Clock } from "../core/clock.js";
import { type BatchLimits, oldestFor } from "./batch-plan.js";
import { JobQueue, type QueueRules } from "./job-queue.js";
import type { BatchObserver, InstanceScheduler, Job, Runner } from "./scheduler.js";
import { Tuner } from "./tuning/tuner.js";

/** After this long without yielding, batches that run on the event loop let sockets have a turn. */
const LONGEST_DISPATCH_MS = 5;

/** While requests come one at a time, a run this short costs less than waiting to see if more will. */
const QUICK_RUN_MS = 0.05;
/** Waiting for the turn's end just to count its requests costs too, so after this many lone ones as many go uncounted. */
const LONE_STREAK = 16;

/**
 * The default scheduler and the dynamic batcher: one queue, from which each free instance pulls a batch.
 * Batches are formed only when one can start, so they grow by themselves under load.
 */
export class Batcher implements InstanceScheduler {
  readonly #queue: JobQueue;
  /** Each instance, once for each further batch that it can hold. */
  #free: Runner[] = [];
  readonly #retiring = new Map<Runner, () => void>();
  readonly #clock: Clock;
  readonly #alarm: Alarm;
  readonly #observer: BatchObserver;
  readonly #tuner: Tuner;
  #flushed = false;
  #alarmIsSet = false;
  #limits: BatchLimits;
  #dispatchPending = false;
  #dispatching = false;
  /** Requests in this turn of the event loop, and how many turns in a row have had just one. */
  #arrivals = 0;
  #loneTurns = 0;
  #uncounted = 0;
  #quick = false;

  constructor(limits: BatchLimits, rules: QueueRules, clock: Clock, observer: BatchObserver) {
    this.#queue = new JobQueue(rules, clock, () => this.#queueChanged());
    this.#limits = limits;
    this.#tuner = new Tuner(this.#queue, limits.latencyTargetMs);
    this.#clock = clock;
    this.#alarm = clock.createAlarm(this.wake);
    this.#observer = observer;
  }

  add(runner: Runner): void {
    this.#tuner.slots += runner.concurrency ?? 1;
    // In rounds, so that work spreads over the instances before any takes a second batch.
    const seen = new Map<Runner, number>();
    this.#free = [...this.#free, ...Array.from({ length: runner.concurrency ?? 1 }, () => runner)]
      .map((free) => [free, seen.set(free, (seen.get(free) ?? 0) + 1).get(free)!] as const)
      .sort((a, b) => a[1] - b[1])
      .map(([free]) => free);
    if (this.#queue.first) this.#dispatchAfterIo();
  }

  retire(runner: Runner): Promise<void> {
    this.#tuner.slots -= runner.concurrency ?? 1;
    return new Promise((resolve) => {
      this.#retiring.set(runner, resolve);
      this.#dispatchAfterIo();
    });
  }

  enqueue(job: Job): void {
    this.#tuner.admit(job);
    this.#queue.admit(job);
    if (this.#free.length === 0) return;
    if (this.#uncounted > 0 && this.#quick) {
      this.#uncounted--;
      this.#clock.beforeIo(this.wake);
      return;
    }
    if (this.#arrivals++ === 0 && this.#loneTurns > 0 && this.#quick) this.#clock.beforeIo(this.wake);
    this.#dispatchAfterIo();
  }

  withdraw(job: Job): boolean {
    const withdrawn = this.#queue.remove(job);
    if (withdrawn) this.#queueChanged();
    return withdrawn;
  }

  flush(): void {
    this.#flushed = true;
    this.#limits = { ...this.#limits, maxDelayMs: 0 };
    this.#alarm.clear();
    this.wake();
  }

  #queueChanged(): void {
    if (this.#queue.first === undefined) this.#alarm.clear();
    // Those that are left may now make a preferred size.
    if (this.#free.length > 0) this.#dispatchAfterIo();
  }

  /** Waiting for the other sockets lets a batch form with no added delay. */
  #dispatchAfterIo(): void {
    if (this.#dispatchPending) return;
    this.#dispatchPending = true;
    this.#clock.afterIo(this.#afterIo);
  }

  readonly #afterIo = (): void => {
    this.#dispatchPending = false;
    this.#loneTurns = this.#arrivals === 1 ? Math.min(this.#loneTurns + 1, LONE_STREAK) : 0;
    this.#uncounted = this.#loneTurns === LONE_STREAK ? LONE_STREAK : 0;
    this.#arrivals = 0;
    this.wake();
  };

  readonly wake = (): void => {
    // An instance that finishes within `execute` comes back here; the loop below goes on for it.
    if (this.#dispatching) return;
    this.#dispatching = true;
    try {
      if (this.#queue.first) this.#dispatch();
      if (this.#retiring.size > 0) this.#dismissRetired();
    } finally {
      this.#dispatching = false;
    }
  };

  #dispatch(): void {
    const began = this.#clock.now();
    let wakeAt = Infinity;
    this.#queue.applyTimeouts(began);
    for (let index = 0, now = began; index < this.#free.length && this.#queue.first; ) {
      const runner = this.#free[index]!;
      const plan = this.#planFor(runner, now);
      if (typeof plan === "number" || runner.claim?.() === false) {
        if (typeof plan === "number") wakeAt = Math.min(wakeAt, plan);
        index++;
        continue;
      }
      if (index === 0) this.#free.shift();
      else this.#free.splice(index, 1);
      this.#execute(runner, plan, now);
      now = this.#clock.now();
      if (now - began > LONGEST_DISPATCH_MS) {
        this.#dispatchAfterIo();
        return;
      }
    }
    if (wakeAt < Infinity) this.#alarm.set(wakeAt);
    else if (this.#alarmIsSet) this.#alarm.clear();
    this.#alarmIsSet = wakeAt < Infinity;
  }

  #planFor(runner: Runner, now: number): Job[] | number {
    if (runner.available === false) return Infinity;
    if (this.#retiring.size > 0 && this.#retiring.has(runner)) {
      const pinned = this.#pinnedTo(runner);
      return pinned ? [pinned] : Infinity;
    }
    for (;;) {
      const first = oldestFor(this.#queue.first, runner);
      const plan = first ? this.#tuner.plan(first, this.#limits, now, runner, !this.#flushed) : Infinity;
      if (typeof plan === "number" || plan.length > 0) return plan;
    }
  }

  #pinnedTo(runner: Runner): Job | undefined {
    let job = this.#queue.first;
    while (job && job.pinnedTo !== runner) job = job.next;
    return job;
  }

  #dismissRetired(): void {
    for (const [runner, retired] of this.#retiring) {
      const others = this.#free.filter((free) => free !== runner);
      if (this.#free.length - others.length < (runner.concurrency ?? 1) || this.#pinnedTo(runner)) continue;
      this.#free = others;
      this.#retiring.delete(runner);
      retired();
    }
  }

  #execute(runner: Runner, jobs: Job[], now: number): void {
    let rows = 0;
    for (const job of jobs) {
      this.#queue.remove(job);
      job.started(now, jobs);
      rows += job.rows;
    }
    this.#tuner.started(jobs, now);
    let ranOnLoop = true;
    runner.execute(jobs, (times) => {
      this.#tuner.finished(jobs, times, this.#clock.now(), ranOnLoop);
      this.#quick = times.infer < QUICK_RUN_MS;
      this.#observer.recordBatch(rows, times);
      for (const job of jobs) {
        if (!job.executed(times)) continue;
        // The model keeps its progress in the instance.
        job.pinnedTo = runner;
        this.#queue.push(job);
      }
      this.#free.push(runner);
      this.wake();
    });
    ranOnLoop = false;
  }
}
