import { Summary } from "./summary.js";

export const CACHE_OUTCOMES = ["hit", "miss"] as const;

/** The successful requests that had one outcome, and the time that the cache took over them. */
export class CacheOutcome {
  count = 0;
  ms = 0;
  readonly summary: Summary | undefined;

  constructor(withSummary: boolean) {
    this.summary = withSummary ? new Summary() : undefined;
  }

  record(ms: number, now: number): void {
    this.count++;
    this.ms += ms;
    this.summary?.observe(ms * 1000, now);
  }
}

export type CacheStats = Readonly<Record<(typeof CACHE_OUTCOMES)[number], CacheOutcome>>;
