// An instance runs a batch only while it holds the resources that its group names, whichever model it is of.
import type { ComputeTimes, Instance, Task } from "../backends/contract.js";
import { configError } from "../config/location.js";
import type { InstanceGroup } from "../config/types.js";
import type { Clock } from "../core/clock.js";
import { quote } from "../core/error.js";
import type { Execution } from "../core/host.js";
import type { Runner } from "./scheduler.js";

interface Pool {
  size: number;
  used: number;
  /** The part of `used` whose holders are waiting for a call to another model. */
  lent: number;
}

interface Member {
  readonly model: object;
  readonly needs: readonly (readonly [Pool, number])[];
  readonly priority: number;
  readonly wake: () => void;
  /** Grows by the priority with each batch. Among those that wait, the lowest goes first. */
  score: number;
}

export interface LimitedRunner extends Runner {
  /** Called once it will run no more batches. */
  leave(): void;
}

export class RateLimiter {
  readonly #sizes: ReadonlyMap<string, number>;
  readonly #clock: Clock;
  readonly #pools = new Map<string, Pool>();
  readonly #members = new Set<Member>();
  readonly #waiting = new Set<Member>();
  readonly #running = new Map<Execution, { member: Member; openCalls: number }>();
  /** For each model, how many calls from other models' executions it has open. */
  readonly #awaited = new Map<object, number>();
  #turn: Member | undefined;
  #handOutPending = false;
  #lastScore = 0;

  /** A resource that `sizes` leaves out is as large as the largest need for it. */
  constructor(sizes: ReadonlyMap<string, number>, clock: Clock) {
    this.#sizes = sizes;
    this.#clock = clock;
  }

  /** Throws if an instance of the group could never run. */
  check(group: InstanceGroup): void {
    for (const [name, count] of needsOf(group)) {
      const size = this.#sizes.get(name) ?? count;
      if (size >= count) continue;
      const message = `instance group ${quote(group.name)} needs ${count} of the resource ${quote(name)}`;
      throw configError(group, "rate_limiter", `${message}, but --rate-limit-resource allows ${size}`);
    }
  }

  /** `model` is the key that `lend` is given for calls to it. */
  enrol(instance: Instance, group: InstanceGroup, model: object, wake: () => void): LimitedRunner {
    const needs = [...needsOf(group)].map(([name, count]) => [this.#poolOf(name), count] as const);
    const member: Member = { model, needs, priority: group.rate_limiter?.priority || 1, wake, score: 0 };
    this.#members.add(member);
    this.#resize();
    return {
      concurrency: instance.concurrency,
      get available() {
        return instance.available;
      },
      get restarts() {
        return instance.restarts;
      },
      claim: () => this.#claim(member),
      execute: (tasks, finished) => this.#execute(member, instance, tasks, finished),
      leave: () => {
        this.#members.delete(member);
        this.#waiting.delete(member);
        this.#resize();
      },
    };
  }

  /**
   * While executions wait for a call, the models that are being called may use their resources. Otherwise
   * a caller would hold what its callee needs for ever. Gives the function to call when the call has ended.
   */
  lend(holds: readonly Execution[], callee: object): () => void {
    const lenders = holds.flatMap((execution) => this.#running.get(execution) ?? []);
    const count = (change: number) => {
      const open = (this.#awaited.get(callee) ?? 0) + change;
      if (open > 0) this.#awaited.set(callee, open);
      else this.#awaited.delete(callee);
      for (const lender of lenders) {
        const wasLending = lender.openCalls > 0;
        lender.openCalls += change;
        if (wasLending === lender.openCalls > 0) continue;
        for (const [pool, need] of lender.member.needs) pool.lent += change * need;
      }
      this.#handOutSoon();
    };
    count(1);
    return () => count(-1);
  }

  #poolOf(name: string): Pool {
    if (!this.#pools.has(name)) this.#pools.set(name, { size: 0, used: 0, lent: 0 });
    return this.#pools.get(name)!;
  }

  #resize(): void {
    for (const [name, pool] of this.#pools) pool.size = this.#sizes.get(name) ?? 0;
    for (const { needs } of this.#members) {
      for (const [pool, need] of needs) pool.size = Math.max(pool.size, need);
    }
    this.#handOutSoon();
  }

  #fits({ needs, model }: Member): boolean {
    const borrows = this.#awaited.has(model);
    return needs.every(([{ size, used, lent }, need]) => used - (borrows ? lent : 0) + need <= size);
  }

  #claim(member: Member): boolean {
    if (this.#turn === member) return true;
    if (this.#turn === undefined && this.#waiting.size === 0 && this.#fits(member)) return true;
    // One that has been idle must not come back with turns saved up.
    member.score = Math.max(member.score, this.#lastScore);
    this.#waiting.add(member);
    this.#handOutSoon();
    return false;
  }

  #execute(
    member: Member,
    instance: Instance,
    tasks: readonly Task[],
    finished: (times: ComputeTimes) => void,
  ): void {
    if (this.#turn === member) this.#turn = undefined;
    this.#lastScore = Math.max(this.#lastScore, member.score);
    member.score = this.#lastScore + member.priority;
    for (const [pool, need] of member.needs) pool.used += need;
    const holding = { member, openCalls: 0 };
    this.#running.set(tasks, holding);
    instance.execute(tasks, (times) => {
      this.#running.delete(tasks);
      for (const [pool, need] of member.needs) {
        pool.used -= need;
        if (holding.openCalls > 0) pool.lent -= need;
      }
      // A call can outlive the execution that made it, which then has nothing left to take back.
      holding.openCalls = -Infinity;
      this.#handOutSoon();
      finished(times);
    });
  }

  #handOutSoon(): void {
    if (this.#handOutPending || this.#waiting.size === 0) return;
    this.#handOutPending = true;
    this.#clock.afterIo(() => this.#handOut());
  }

  #handOut(): void {
    this.#handOutPending = false;
    // What a waiter cannot get yet is kept from those behind it, or a large need would never be met.
    const reserved = new Set<Pool>();
    for (const member of [...this.#waiting].sort((a, b) => a.score - b.score)) {
      const behind = !this.#awaited.has(member.model) && member.needs.some(([pool]) => reserved.has(pool));
      if (behind || !this.#fits(member)) {
        for (const [pool] of member.needs) reserved.add(pool);
        continue;
      }
      this.#waiting.delete(member);
      this.#turn = member;
      member.wake();
      this.#turn = undefined;
    }
  }
}

function needsOf(group: InstanceGroup): Map<string, number> {
  const needs = new Map<string, number>();
  for (const { name, count } of group.rate_limiter?.resources ?? []) {
    if (count > 0) needs.set(name, Math.max(count, needs.get(name) ?? 0));
  }
  return needs;
}

export function isLimited(group: InstanceGroup): boolean {
  return needsOf(group).size > 0;
}
