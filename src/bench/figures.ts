// What happened in a run, or in one interval of it.
import { Latencies } from "./latencies.js";

/** `wrong` is an answer that failed its check. `unsent` is the generator's doing, and not the server's. */
export const OUTCOMES = ["ok", "wrong", "refused", "timeout", "failed", "disconnected", "unsent"] as const;

export type Outcome = (typeof OUTCOMES)[number];

export class Figures {
  /** How long after its planned time each request's turn came. Its count is the requests offered. */
  readonly lateness = new Latencies();
  /** From the planned time to the end, for each way to end. */
  readonly outcomes = Object.fromEntries(OUTCOMES.map((outcome) => [outcome, new Latencies()])) as Readonly<
    Record<Outcome, Latencies>
  >;
}

export function sumFigures(parts: readonly Figures[]): Figures {
  const sum = new Figures();
  for (const part of parts) {
    sum.lateness.add(part.lateness);
    for (const outcome of OUTCOMES) sum.outcomes[outcome].add(part.outcomes[outcome]);
  }
  return sum;
}

export interface LoadReport {
  readonly intervalMs: number;
  /** A request is offered in the interval of its planned time, and has its outcome in that of its end. */
  readonly intervals: readonly Figures[];
  readonly total: Figures;
  /** The first message of each outcome that has one. */
  readonly examples: Partial<Record<Outcome, string>>;
}

/** Says when the generator was the limit, if it ever was. */
export function describeShortfall(
  { intervalMs, intervals, total }: LoadReport,
  toleranceMs = 10,
): string | undefined {
  const spans: [number, number][] = [];
  for (const [index, { lateness, outcomes }] of intervals.entries()) {
    if (!(lateness.percentile(99) > toleranceMs || outcomes.unsent.count > 0)) continue;
    const last = spans.at(-1);
    if (last?.[1] === index) last[1]++;
    else spans.push([index, index + 1]);
  }
  if (spans.length === 0) return undefined;
  const when = spans.map((span) => span.map((index) => (index * intervalMs) / 1000).join(" to ")).join(", ");
  return (
    `The generator fell behind at ${when} s: requests left up to ${Math.round(total.lateness.max)} ms late, ` +
    `which their latencies include, and ${total.outcomes.unsent.count} of ${total.lateness.count} were never sent.`
  );
}
