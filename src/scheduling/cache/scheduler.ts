import type { Clock } from "../../core/clock.js";
import { toNesoError } from "../../core/error.js";
import { releaseAll, retainAll } from "../../core/owner.js";
import type { CacheStats } from "../../telemetry/cache-stats.js";
import type { Job, JobWatcher, Scheduler } from "../scheduler.js";
import type { Answer } from "./entry.js";
import type { CachedModel } from "./index.js";
import { cacheKey } from "./key.js";
import type { Sliced } from "./slices.js";

export interface Answers {
  /** `done` may be called before this returns, and is not called once the answer is no longer wanted. */
  find(
    hashing: Sliced<string>,
    isWanted: () => boolean,
    done: (key: string, answer: Answer | undefined) => void,
  ): void;
  /** The tensors are borrowed for this call. */
  keep(key: string, answer: Answer): void;
}

/** Answers what it can from the cache, and passes the rest to the model's own scheduler. */
export class CachingScheduler implements Scheduler {
  readonly #inner: Scheduler;
  readonly #model: CachedModel;
  readonly #answers: Answers;
  readonly #clock: Clock;
  readonly #stats: CacheStats;
  /** Jobs that have been neither answered nor passed on. */
  readonly #held = new Set<Job>();

  constructor(inner: Scheduler, model: CachedModel, answers: Answers, clock: Clock) {
    this.#inner = inner;
    this.#model = model;
    this.#answers = answers;
    this.#clock = clock;
    this.#stats = model.stats.countCacheUse();
  }

  enqueue(job: Job): void {
    const revision = this.#revision();
    if (revision === undefined) {
      this.#inner.enqueue(job);
      return;
    }
    const { config, version } = this.#model;
    const began = this.#clock.now();
    let hasReturned = false;
    let missedAtOnce = false;
    this.#held.add(job);
    this.#answers.find(
      cacheKey(config.name, version, revision, job),
      () => this.#held.has(job),
      (key, answer) => {
        const lookupMs = this.#clock.now() - began;
        if (answer) {
          this.#clock.beforeIo(() => this.#answer(job, answer, lookupMs));
          return;
        }
        this.#held.delete(job);
        job.watcher = this.#keeperOf(job.outputNames, key, revision, lookupMs);
        if (hasReturned) this.#passOnLate(job);
        else missedAtOnce = true;
      },
    );
    hasReturned = true;
    if (missedAtOnce) this.#inner.enqueue(job);
  }

  withdraw(job: Job): boolean {
    return this.#held.delete(job) || this.#inner.withdraw(job);
  }

  flush(): void {
    this.#inner.flush();
  }

  /** None while a step of an ensemble is not being served. Its scheduler knows what to do about that. */
  #revision(): string | undefined {
    try {
      return this.#model.revision();
    } catch {
      return undefined;
    }
  }

  #answer(job: Job, { outputs, parameters }: Answer, lookupMs: number): void {
    if (!this.#held.delete(job)) return;
    job.watcher = {
      responded() {},
      settled: (succeeded) => {
        if (succeeded) this.#stats.hit.record(lookupMs, this.#clock.now());
      },
    };
    job.answer(outputs, parameters);
  }

  #passOnLate(job: Job): void {
    try {
      this.#inner.enqueue(job);
    } catch (thrown) {
      job.refuse(toNesoError(thrown));
    }
  }

  /** Holds a job's response until the job is known to have succeeded, and then keeps it. */
  #keeperOf(outputNames: readonly string[], key: string, revision: string, lookupMs: number): JobWatcher {
    let answer: Answer | undefined;
    return {
      responded(given, parameters) {
        // The backend also gives what the rest of the batch asked for.
        const outputs = given.filter(({ name }) => outputNames.includes(name));
        retainAll(outputs);
        if (answer) releaseAll(answer.outputs);
        answer = { outputs, parameters };
      },
      settled: (succeeded) => {
        if (succeeded) {
          const began = this.#clock.now();
          // If a step was replaced meanwhile, there is no telling which one answered.
          if (answer && this.#revision() === revision) this.#answers.keep(key, answer);
          const now = this.#clock.now();
          this.#stats.miss.record(lookupMs + now - began, now);
        }
        if (answer) releaseAll(answer.outputs);
      },
    };
  }
}
