import type { Alarm, Clock } from "../core/clock.js";

interface Entry<Item> {
  readonly item: Item;
  deadline: number;
  /** Its place in the heap. */
  at: number;
}

/** Any number of deadlines on one alarm. */
export class Deadlines<Item> {
  readonly #heap: Entry<Item>[] = [];
  readonly #entries = new Map<Item, Entry<Item>>();
  readonly #alarm: Alarm;
  readonly #expire: (item: Item) => void;
  /** The alarm is moved only to ring sooner, which saves a system call for most changes. */
  #ringsAt = Infinity;

  constructor(clock: Clock, expire: (item: Item) => void) {
    this.#expire = expire;
    this.#alarm = clock.createAlarm(() => {
      this.#ringsAt = Infinity;
      this.expireUpTo(clock.now());
      this.#arm();
    });
  }

  /** Replaces any deadline that the item has. */
  set(item: Item, deadline: number): void {
    let entry = this.#entries.get(item);
    if (entry === undefined) {
      entry = { item, deadline, at: this.#heap.length };
      this.#entries.set(item, entry);
    }
    entry.deadline = deadline;
    this.#place(entry, entry.at);
    this.#arm();
  }

  delete(item: Item): void {
    const entry = this.#heap.length === 0 ? undefined : this.#entries.get(item);
    if (entry === undefined) return;
    this.#entries.delete(item);
    const last = this.#heap.pop()!;
    if (last !== entry) this.#place(last, entry.at);
    if (this.#heap.length > 0) return;
    this.#alarm.clear();
    this.#ringsAt = Infinity;
  }

  /** For a caller that must not act on an item whose alarm is only a little late. */
  expireUpTo(now: number): void {
    while (this.#heap.length > 0 && this.#heap[0]!.deadline <= now) {
      const { item } = this.#heap[0]!;
      this.delete(item);
      this.#expire(item);
    }
  }

  #arm(): void {
    const soonest = this.#heap[0]?.deadline ?? Infinity;
    if (soonest >= this.#ringsAt) return;
    this.#ringsAt = soonest;
    this.#alarm.set(soonest);
  }

  /** Moves the hole at `at` up or down until the entry fits it. */
  #place(entry: Entry<Item>, at: number): void {
    const heap = this.#heap;
    for (;;) {
      const parent = (at - 1) >> 1;
      let next = 2 * at + 1;
      if (next + 1 < heap.length && heap[next + 1]!.deadline < heap[next]!.deadline) next++;
      if (at > 0 && heap[parent]!.deadline > entry.deadline) next = parent;
      else if (next >= heap.length || heap[next]!.deadline >= entry.deadline) break;
      heap[at] = heap[next]!;
      heap[at]!.at = at;
      at = next;
    }
    heap[at] = entry;
    entry.at = at;
  }
}
