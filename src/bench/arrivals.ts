// When each request ought to be sent. The plan never depends on how the server is doing.
import { invalidArgument } from "../core/error.js";
import { seededRandom } from "./random.js";

export interface Stage {
  readonly seconds: number;
  /** Requests a second. */
  readonly rate: number;
  /** The rate moves in a straight line to this by the stage's end. */
  readonly endRate?: number;
}

export interface ArrivalPlan {
  readonly stages: readonly Stage[];
  readonly distribution: "constant" | "poisson";
  readonly seed?: number;
}

export function durationMs({ stages }: ArrivalPlan): number {
  return stages.reduce((sum, { seconds }) => sum + seconds * 1000, 0);
}

export function checkPlan({ stages }: ArrivalPlan): void {
  for (const { seconds, rate, endRate = rate } of stages) {
    if ([seconds, rate, endRate].every((value) => Number.isFinite(value) && value >= 0)) continue;
    throw invalidArgument(
      `a stage's length and rates must be 0 or more, not ${seconds} s at ${rate} to ${endRate}`,
    );
  }
}

/**
 * Milliseconds from the start, rising. Gaps are drawn in expected requests and then turned into time, so a
 * gap that spans a change of rate is right on both sides of it.
 */
export function* arrivalTimes({ stages, distribution, seed = 1 }: ArrivalPlan): Generator<number, undefined> {
  const random = seededRandom(seed);
  const gap = distribution === "poisson" ? () => -Math.log(1 - random()) : () => 1;
  let next = distribution === "poisson" ? gap() : 0;
  let stageStart = 0;
  for (const { seconds, rate, endRate = rate } of stages) {
    const expected = ((rate + endRate) / 2) * seconds;
    const slope = (endRate - rate) / seconds;
    for (; next < expected; next += gap()) {
      // The root of rate * t + slope * t² / 2 = next, in the form that also holds for a slope of 0.
      const rateThen = Math.sqrt(Math.max(0, rate * rate + 2 * slope * next));
      yield stageStart + (next === 0 ? 0 : (2000 * next) / (rate + rateThen));
    }
    next -= expected;
    stageStart += seconds * 1000;
  }
}
