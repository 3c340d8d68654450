import type { Task } from "../../backends/contract.js";
import type { Alarm, Clock } from "../../core/clock.js";
import type { Log } from "../../core/log.js";
import type { BatchObserver, InstanceScheduler, Job, Runner } from "../scheduler.js";
import { Filler } from "./filler.js";
import { Lane } from "./lane.js";
import { Roster } from "./roster.js";
import type { SequenceRules } from "./rules.js";
import type { Sequence, Step } from "./sequence.js";

/** The sequence batcher: each instance runs batches of the sequences in its slots, one request of each. */
export class SequenceBatcher implements InstanceScheduler {
  readonly sequences: Roster;
  readonly #rules: SequenceRules;
  readonly #clock: Clock;
  readonly #alarm: Alarm;
  readonly #observer: BatchObserver;
  #wakePending = false;
  #flushed = false;

  constructor(rules: SequenceRules, clock: Clock, observer: BatchObserver, log: Log) {
    this.sequences = new Roster(rules, clock, log, () => this.#wakeAfterIo());
    this.#rules = rules;
    this.#clock = clock;
    this.#alarm = clock.createAlarm(() => this.wake());
    this.#observer = observer;
  }

  add(runner: Runner): void {
    this.sequences.lanes.add(new Lane(runner, this.#rules.strategy.slots));
    this.#wakeAfterIo();
  }

  retire(runner: Runner): Promise<void> {
    return new Promise((resolve) => {
      [...this.sequences.lanes].find((lane) => lane.runner === runner)!.onRetired = resolve;
      this.#wakeAfterIo();
    });
  }

  enqueue(job: Job): void {
    this.sequences.admit(job);
  }

  withdraw(job: Job): boolean {
    return this.sequences.cancel(job.watcher as Step);
  }

  flush(): void {
    this.#flushed = true;
    this.#wakeAfterIo();
  }

  /** A batch finishes before its answers bring the new states, so starting the next at once would split it. */
  #wakeAfterIo(): void {
    if (this.#wakePending) return;
    this.#wakePending = true;
    this.#clock.afterIo(() => {
      this.#wakePending = false;
      this.wake();
    });
  }

  wake(): void {
    const { lanes } = this.sequences;
    for (const lane of lanes) if (lane.runner.restarts) this.#evictStranded(lane);
    this.sequences.fillSlots();
    let wakeAt = Infinity;
    for (const lane of lanes) {
      wakeAt = Math.min(wakeAt, this.#dispatch(lane));
      if (lane.onRetired && lane.isEmpty && lanes.delete(lane)) lane.onRetired();
    }
    if (wakeAt < Infinity) this.#alarm.set(wakeAt);
    else this.#alarm.clear();
  }

  #evictStranded(lane: Lane): void {
    const ready: Sequence[] = [];
    for (let sequence = lane.ready.first; sequence; sequence = sequence.next) ready.push(sequence);
    // In reverse, as each goes to the front of the backlog. One's end may end others on the way.
    for (const sequence of ready.reverse()) {
      if (sequence.queue === lane.ready && isStranded(sequence)) this.sequences.evict(sequence);
    }
  }

  /** Starts one batch at most, so that a model on the event loop cannot hold it. Gives when to look again. */
  #dispatch(lane: Lane): number {
    if (lane.ready.first === undefined || !lane.canRun) return Infinity;
    const now = this.#clock.now();
    const plan = this.#rules.strategy.plan(lane.ready.first, now, this.#flushed || lane.allReady);
    if (typeof plan === "number") return plan;
    // A sender that heard of an eviction can have made another ready. That has asked for the next wake.
    if (plan.some(isStranded) || lane.runner.claim?.() === false) return Infinity;
    this.#execute(lane, plan, now);
    if (lane.ready.first && lane.canRun) this.#wakeAfterIo();
    return Infinity;
  }

  #execute(lane: Lane, sequences: readonly Sequence[], now: number): void {
    const steps = sequences.map((sequence) => this.sequences.advance(sequence));
    const batch = this.#rules.strategy.keepsRows ? this.#bySlot(steps) : steps.map(({ job }) => job);
    for (const { job } of steps) job.started(now, batch);
    lane.batches++;
    lane.runner.execute(batch, (times) => {
      lane.batches--;
      this.#observer.recordBatch(steps.length, times);
      for (const task of batch) if (task instanceof Filler) task.executed();
      for (const step of steps) {
        if (step.job.executed(times)) this.sequences.repeat(step);
        else step.sequence.executed(step);
      }
      this.#wakeAfterIo();
    });
  }

  #bySlot(steps: readonly Step[]): Task[] {
    const rows: (Task | undefined)[] = [];
    for (const { job, sequence } of steps) rows[sequence.seat!.slot] = job;
    return Array.from(rows, (job) => job ?? new Filler(steps[0]!.job, this.#rules.controls.ofFiller));
  }
}

function isStranded({ seat }: Sequence): boolean {
  return seat!.restarts !== seat!.lane.runner.restarts;
}
