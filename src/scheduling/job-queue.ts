// The dynamic batcher's queue: priority levels, each with its own bound and timeout.
import type { DynamicBatching, QueuePolicy } from "../config/types.js";
import type { Clock } from "../core/clock.js";
import { NesoError } from "../core/error.js";
import { Deadlines } from "./deadlines.js";
import { Queue } from "./queue.js";
import { MAX_QUEUED_REQUESTS, QueueBound } from "./queue-bound.js";
import type { Job } from "./scheduler.js";

export interface LevelRules {
  readonly bound: QueueBound;
  /** 0 is none. */
  readonly timeoutMs: number;
  readonly requestMayShorten: boolean;
  /** A request that times out goes behind the others of its level, and is not refused. */
  readonly delays: boolean;
}

export interface QueueRules {
  /** 0 if there are no priorities, and then every request is at level 0. */
  readonly levels: number;
  readonly defaultLevel: number;
  readonly usual: LevelRules;
  readonly byLevel: ReadonlyMap<number, LevelRules>;
}

/** A job's rank is its level, plus this once it has been delayed. */
const DELAYED = 0.5;
/** Beyond this a rank could not hold the half. */
const MOST_LEVELS = 2 ** 50;
const FEW_RANKS = 16;
const ALL_LEVELS = new QueueBound(MAX_QUEUED_REQUESTS);

/** `defaultSize` is the bound where the config has none, or 0. */
export function queueRules(batching: DynamicBatching | undefined, defaultSize: number): QueueRules {
  const twoBatches = 2 * Math.max(0, ...(batching?.preferred_batch_size ?? []));
  const rulesOf = (policy: QueuePolicy | undefined): LevelRules => ({
    bound: new QueueBound(policy?.max_queue_size || defaultSize, twoBatches),
    timeoutMs: (policy?.default_timeout_microseconds ?? 0) / 1000,
    requestMayShorten: policy?.allow_timeout_override ?? false,
    delays: policy?.timeout_action === "DELAY",
  });
  const levels = Math.min(batching?.priority_levels ?? 0, MOST_LEVELS);
  const policies = levels === 0 ? [] : Object.entries(batching!.priority_queue_policy);
  return {
    levels,
    defaultLevel: Math.min(batching?.default_priority_level ?? 0, levels),
    usual: rulesOf(batching?.default_queue_policy),
    byLevel: new Map(policies.map(([level, policy]) => [Number(level), rulesOf(policy)])),
  };
}

/** The jobs of one rank, which lie together in the list. */
interface Stretch {
  readonly rank: number;
  first: Job;
  last: Job;
  length: number;
  /** The elements of their inputs. */
  work: number;
}

/** One list, by rank and then by arrival. */
export class JobQueue {
  readonly #list = new Queue<Job>();
  /** In rising order of rank, and none is empty. */
  readonly #stretches: Stretch[] = [];
  readonly #rules: QueueRules;
  readonly #timeouts: Deadlines<Job>;
  readonly #changed: () => void;

  /** `changed` is called when a timeout has moved or removed a job. */
  constructor(rules: QueueRules, clock: Clock, changed: () => void) {
    this.#rules = rules;
    this.#timeouts = new Deadlines(clock, (job) => this.#timedOut(job));
    this.#changed = changed;
  }

  get first(): Job | undefined {
    return this.#list.first;
  }

  get length(): number {
    return this.#list.length;
  }

  /** What would run before the job, if it were admitted now. */
  aheadOf(job: Job): { requests: number; work: number } {
    const level = this.#levelOf(job);
    const ahead = { requests: 0, work: 0 };
    for (const { rank, length, work } of this.#stretches) {
      if (rank > level) break;
      ahead.requests += length;
      ahead.work += work;
    }
    return ahead;
  }

  /** Throws if its level is full. */
  admit(job: Job): void {
    const level = this.#levelOf(job);
    const { bound, timeoutMs, requestMayShorten } = this.#rulesOf(level);
    const fresh = this.#stretchOf(level);
    const delayed = this.#stretchOf(level + DELAYED);
    bound.check(
      job,
      (fresh?.length ?? 0) + (delayed?.length ?? 0),
      ((delayed ?? fresh)?.first ?? job).arrival,
    );
    // Levels can be so many that their own bounds add up to none.
    if (this.#stretches.length > FEW_RANKS) ALL_LEVELS.check(job, this.#list.length, job.arrival);

    job.rank = level;
    this.push(job);
    const asked = requestMayShorten ? job.timeoutMs : 0;
    if (asked || timeoutMs)
      this.#timeouts.set(job, job.arrival + Math.min(asked || Infinity, timeoutMs || Infinity));
  }

  /** For a job that was admitted before. It goes last in its rank, with no timeout. */
  push(job: Job): void {
    const index = this.#indexOf(job.rank);
    const stretch = this.#stretches[index];
    const work = job.rows * job.rowSize;
    if (stretch?.rank === job.rank) {
      this.#list.insertAfter(stretch.last, job);
      stretch.last = job;
      stretch.length++;
      stretch.work += work;
    } else {
      this.#list.insertAfter(index === 0 ? undefined : this.#stretches[index - 1]!.last, job);
      this.#stretches.splice(index, 0, { rank: job.rank, first: job, last: job, length: 1, work });
    }
  }

  /** False if the job was not waiting here. */
  remove(job: Job): boolean {
    const { previous, next } = job;
    if (!this.#list.remove(job)) return false;
    const index = this.#indexOf(job.rank);
    const stretch = this.#stretches[index]!;
    stretch.work -= job.rows * job.rowSize;
    if (--stretch.length === 0) this.#stretches.splice(index, 1);
    else if (stretch.first === job) stretch.first = next!;
    else if (stretch.last === job) stretch.last = previous!;
    this.#timeouts.delete(job);
    return true;
  }

  applyTimeouts(now: number): void {
    this.#timeouts.expireUpTo(now);
  }

  #timedOut(job: Job): void {
    this.remove(job);
    if (this.#rulesOf(job.rank).delays) {
      job.rank += DELAYED;
      this.push(job);
    } else {
      job.refuse(new NesoError("unavailable", "Request timeout expired"));
    }
    this.#changed();
  }

  #levelOf({ priority }: Job): number {
    return priority >= 1 && priority <= this.#rules.levels ? priority : this.#rules.defaultLevel;
  }

  #rulesOf(level: number): LevelRules {
    return (level > 0 && this.#rules.byLevel.get(level)) || this.#rules.usual;
  }

  #stretchOf(rank: number): Stretch | undefined {
    const index = this.#indexOf(rank);
    return index < this.#stretches.length && this.#stretches[index]!.rank === rank
      ? this.#stretches[index]
      : undefined;
  }

  /** Where the stretch of this rank is, or would go. */
  #indexOf(rank: number): number {
    let low = 0;
    for (let high = this.#stretches.length; low < high; ) {
      const middle = (low + high) >> 1;
      if (this.#stretches[middle]!.rank < rank) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
