import { ByteBudget } from "../../core/byte-budget.js";
import type { Clock } from "../../core/clock.js";
import { releaseAll, retainAll } from "../../core/owner.js";
import type { PrometheusText } from "../../telemetry/prometheus.js";
import { totalLength } from "../../wire/parts.js";
import type { Scheduler } from "../scheduler.js";
import { type Answer, decodeEntry, encodeEntry } from "./entry.js";
import type { CachedModel, ResponseCache } from "./index.js";
import { type Answers, CachingScheduler } from "./scheduler.js";
import { type Sliced, Slicer } from "./slices.js";
import type { Store } from "./store.js";

/** While this much is still being copied into entries, further answers are not kept. */
const MOST_COPYING_BYTES = 256 << 20;

/** The one cache that all models share: answers to and from a store's entries, and the totals. */
export class Cache implements ResponseCache, Answers {
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #slicer: Slicer;
  readonly #copying = new ByteBudget(MOST_COPYING_BYTES);
  #hits = 0;
  #misses = 0;
  #lookupMs = 0;
  #insertionMs = 0;

  constructor(store: Store, clock: Clock) {
    this.#store = store;
    this.#clock = clock;
    this.#slicer = new Slicer(clock);
  }

  inFrontOf(inner: Scheduler, model: CachedModel): Scheduler {
    return new CachingScheduler(inner, model, this, this.#clock);
  }

  find(
    hashing: Sliced<string>,
    isWanted: () => boolean,
    done: (key: string, answer: Answer | undefined) => void,
  ): void {
    const began = this.#clock.now();
    const get = (key: string) =>
      this.#get(key, (answer) => {
        if (answer) this.#hits++;
        else this.#misses++;
        this.#lookupMs += this.#clock.now() - began;
        if (isWanted()) done(key, answer);
      });
    this.#slicer.run(hashing, get, isWanted);
  }

  #get(key: string, done: (answer: Answer | undefined) => void): void {
    this.#store.get(key, (entry) => {
      if (entry === undefined) return done(undefined);
      this.#slicer.run(decodeEntry(entry, this.#checkedKey(key)), (answer) => {
        if (answer === undefined) this.#store.foundDamage?.();
        done(answer);
      });
    });
  }

  keep(key: string, answer: Answer): void {
    const began = this.#clock.now();
    const bytes = totalLength(answer.outputs);
    if (!this.#copying.take(bytes)) return;
    retainAll(answer.outputs);
    this.#slicer.run(encodeEntry(answer, this.#store.largestEntry, this.#checkedKey(key)), (entry) => {
      releaseAll(answer.outputs);
      this.#copying.give(bytes);
      if (entry) this.#store.set(key, entry);
      this.#insertionMs += this.#clock.now() - began;
    });
  }

  #checkedKey(key: string): string | undefined {
    return this.#store.foundDamage && key;
  }

  writeMetrics(text: PrometheusText): void {
    const gauge = (name: string, help: string, value: number) => {
      text.family(`nv_cache_${name}`, "gauge", help);
      text.sample(`nv_cache_${name}`, {}, value);
    };
    gauge("num_lookups", "Lookups in the response cache", this.#hits + this.#misses);
    gauge("num_hits", "Lookups that found an answer", this.#hits);
    gauge("num_misses", "Lookups that found none", this.#misses);
    gauge("lookup_duration", "Microseconds spent on lookups", Math.round(this.#lookupMs * 1000));
    gauge("insertion_duration", "Microseconds spent making entries", Math.round(this.#insertionMs * 1000));
    const { usage } = this.#store;
    if (usage === undefined) return;
    gauge("num_entries", "Answers in the response cache", usage.entries);
    gauge("num_evictions", "Answers dropped to make room", usage.evictions);
    gauge("util", "How full the response cache is, from 0 to 1", usage.fraction);
  }

  async close(): Promise<void> {
    this.#store.close();
  }
}
