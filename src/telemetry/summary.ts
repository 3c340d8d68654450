/** Buckets are 2% wide, so a quantile is within 1% of the true value. */
const GROWTH = Math.log(1.02);
/** From 1 microsecond to over an hour. */
const BUCKETS = 1120;
const WINDOW_MS = 30_000;

/** Quantiles of the last 30 to 60 seconds of durations in microseconds, in constant memory. */
export class Summary {
  count = 0;
  sum = 0;
  #current = new Uint32Array(BUCKETS);
  #previous = new Uint32Array(BUCKETS);
  #window = 0;

  observe(microseconds: number, now: number): void {
    this.#turnTo(now);
    const bucket = microseconds <= 1 ? 0 : Math.round(Math.log(microseconds) / GROWTH);
    this.#current[Math.min(bucket, BUCKETS - 1)]!++;
    this.count++;
    this.sum += microseconds;
  }

  /** NaN when nothing was observed lately, as Prometheus expects. */
  quantile(fraction: number, now: number): number {
    this.#turnTo(now);
    const counts = this.#current.map((count, bucket) => count + this.#previous[bucket]!);
    let remaining = Math.max(1, fraction * counts.reduce((total, count) => total + count, 0));
    for (let bucket = 0; bucket < BUCKETS; bucket++) {
      remaining -= counts[bucket]!;
      if (remaining <= 0) return Math.round(Math.exp(bucket * GROWTH));
    }
    return Number.NaN;
  }

  #turnTo(now: number): void {
    const window = Math.floor(now / WINDOW_MS);
    if (window === this.#window) return;
    [this.#current, this.#previous] = [this.#previous.fill(0), this.#current];
    if (window > this.#window + 1) this.#previous.fill(0);
    this.#window = window;
  }
}
