// A batch that takes every request there is leaves the event loop idle while the model computes, and the
// model idle while the answers go out and the next requests come in. Smaller batches keep both at work.

/** About what the event loop spends on one request. */
const IO_MS_PER_REQUEST = 0.02;
/** Fewer requests than this take the event loop too little time to be worth overlapping. */
const FEWEST_REQUESTS = 16;
/** For each batch, so that what was learned long ago fades. */
const FADING = 0.995;

export class Overlap {
  /** The most requests that were lately in the model's hands at once. */
  #population = 0;
  /** The quickest recent batch, which is at least what one more batch costs. */
  #quickestMs = Infinity;

  /** `held` counts the requests that wait or run, with those of this batch. */
  recordBatch(held: number, ms: number, ranOnLoop: boolean): void {
    this.#population = Math.max(held, this.#population * FADING);
    this.#quickestMs = ranOnLoop ? Infinity : Math.min(ms, this.#quickestMs / FADING);
  }

  /** The most requests that a batch should take, so that each slot has one and the event loop has another. */
  mostRequests(slots: number, waiting: number): number {
    const population = Math.max(this.#population, waiting);
    const pays = population >= FEWEST_REQUESTS && this.#quickestMs < population * IO_MS_PER_REQUEST;
    return pays ? Math.ceil(population / (slots + 1)) : Infinity;
  }
}
