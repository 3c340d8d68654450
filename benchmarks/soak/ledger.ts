// What the run has done and seen.
import { progress } from "../rounds.js";

/** A request sent just after a kill can still reach the dead worker, until the server has noticed. */
const NOTICED_WITHIN_MS = 2000;

export class Ledger {
  readonly faults: string[] = [];
  /** For each model, how often each thing happened. */
  readonly counts = new Map<string, Map<string, number>>();
  readonly #lastKills = new Map<string, number>();
  readonly #start = performance.now();
  readonly #end: number;

  constructor(seconds: number) {
    this.#end = this.#start + seconds * 1000;
  }

  /** The first fault ends the run. */
  get goesOn(): boolean {
    return this.faults.length === 0 && performance.now() < this.#end;
  }

  fault(text: string): void {
    const stamped = `at ${((performance.now() - this.#start) / 1000).toFixed(1)} s, ${text}`;
    progress(`fault ${stamped}`);
    this.faults.push(stamped);
  }

  count(model: string, what: string, times = 1): void {
    const counts = this.counts.get(model) ?? new Map<string, number>();
    this.counts.set(model, counts.set(what, (counts.get(what) ?? 0) + times));
  }

  killed(model: string): void {
    this.#lastKills.set(model, performance.now());
    this.count(model, "kills");
  }

  /** Only an error that names the killed worker of one of these models, in something begun by then. */
  killExplains(message: string, models: readonly string[], beganAt: number): boolean {
    return models.some(
      (model) =>
        message.includes(`of model '${model}' was killed by SIGKILL`) &&
        beganAt < (this.#lastKills.get(model) ?? -Infinity) + NOTICED_WITHIN_MS,
    );
  }
}
