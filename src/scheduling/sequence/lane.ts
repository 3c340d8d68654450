import { Queue } from "../queue.js";
import type { Runner } from "../scheduler.js";
import type { Sequence } from "./sequence.js";

/** One instance, with the slots in which sequences stay on it. */
export class Lane {
  readonly runner: Runner;
  /** The sequences whose next request could run now, in the order in which they became so. */
  readonly ready = new Queue<Sequence>();
  batches = 0;
  /** Set once it takes no new sequences. */
  onRetired: (() => void) | undefined = undefined;
  readonly #size: number;
  readonly #taken = new Set<number>();
  #lowestFree = 0;

  constructor(runner: Runner, size: number) {
    this.runner = runner;
    this.#size = size;
  }

  get takesNew(): boolean {
    return this.onRetired === undefined && this.runner.available !== false;
  }

  /** The slot that a new sequence would get, or Infinity. */
  get freeSlot(): number {
    return this.#lowestFree < this.#size && this.takesNew ? this.#lowestFree : Infinity;
  }

  get canRun(): boolean {
    return this.batches < (this.runner.concurrency ?? 1) && this.runner.available !== false;
  }

  /** Waiting cannot make the next batch any fuller. */
  get allReady(): boolean {
    return this.ready.length === (this.onRetired ? this.#taken.size : this.#size);
  }

  get isEmpty(): boolean {
    return this.batches === 0 && this.#taken.size === 0;
  }

  take(slot: number): void {
    this.#taken.add(slot);
    while (this.#taken.has(this.#lowestFree)) this.#lowestFree++;
  }

  free(slot: number): void {
    this.#taken.delete(slot);
    this.#lowestFree = Math.min(this.#lowestFree, slot);
  }
}
