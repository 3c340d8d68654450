/** Handing a run to a thread and hearing back takes about this long. */
const THREAD_HOP_MS = 0.075;
const MOST_REMEMBERED = 1024;

/** Learns which runs are cheaper than the hop to a thread. Only for models whose shapes fix their cost. */
export class InlinePolicy {
  readonly #costMs = new Map<string, number>();

  /** `key` must tell apart any two runs that can differ in cost. An unmeasured one goes to a thread. */
  isCheap(key: string): boolean {
    return (this.#costMs.get(key) ?? Infinity) < THREAD_HOP_MS;
  }

  record(key: string, elapsedMs: number): void {
    const known = this.#costMs.get(key);
    if (known === undefined && this.#costMs.size >= MOST_REMEMBERED) this.#costMs.clear();
    // Noise only ever adds time, so a quick run is believed at once and a slow one by degrees.
    const cost = known === undefined || elapsedMs < known ? elapsedMs : known + (elapsedMs - known) / 8;
    this.#costMs.set(key, cost);
  }
}
