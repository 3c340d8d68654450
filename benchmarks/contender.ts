export interface Sample {
  /** For the loop, a row counts as a request. */
  readonly requestsPerSecond: number;
  readonly cpuMicrosecondsPerRequest: number;
  readonly pssMegabytes: number;
}

/** A running server, or the loop. */
export interface Contender {
  /** Rejects if any request failed. */
  measure(seconds: number): Promise<Sample>;
  stop(): void;
}
