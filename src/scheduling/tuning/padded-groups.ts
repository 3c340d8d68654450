// Padding wastes work, and running lengths apart pays a batch's fixed cost each time. This finds the balance.
import type { Job } from "../scheduler.js";
import type { CostCurve } from "./cost-curve.js";

type Sized = Pick<Job, "rows" | "rowSize">;

/**
 * Cuts the candidates, sorted by length, into the groups that cost least in all. Gives the group of the
 * first candidate, so that no length starves, in the candidates' own order.
 */
export function cheapestGroup<Item extends Sized>(
  candidates: readonly Item[],
  maxRows: number,
  curve: Pick<CostCurve, "predict">,
): Item[] {
  const sorted = candidates.toSorted((a, b) => b.rowSize - a.rowSize);
  // From each place on: the least that the rest can cost, and where the first of its groups ends.
  const costs = new Float64Array(sorted.length + 1);
  const ends = new Int32Array(sorted.length);
  for (let start = sorted.length - 1; start >= 0; start--) {
    const longest = sorted[start]!.rowSize;
    costs[start] = Infinity;
    for (let end = start, rows = 0; end < sorted.length && rows + sorted[end]!.rows <= maxRows; ) {
      const { rows: more, rowSize } = sorted[end++]!;
      rows += more;
      const cost = curve.predict(rows * longest) + costs[end]!;
      // Where nothing is known to tell them apart, equal lengths go together and unequal ones do not.
      if (rowSize === longest ? cost > costs[start]! * (1 + 1e-9) : cost >= costs[start]!) continue;
      costs[start] = cost;
      ends[start] = end;
    }
  }
  const place = sorted.indexOf(candidates[0]!);
  let start = 0;
  while (ends[start]! <= place) start = ends[start]!;
  const group = new Set(sorted.slice(start, ends[start]));
  return candidates.filter((item) => group.has(item));
}

/** The elements that a batch computes on, padding included. */
export function workOf(jobs: readonly (Sized & Pick<Job, "padKey">)[], count = jobs.length): number {
  let [rows, longest, work] = [0, 0, 0];
  for (let i = 0; i < count; i++) {
    const job = jobs[i]!;
    rows += job.rows;
    longest = Math.max(longest, job.rowSize);
    work += job.rows * job.rowSize;
  }
  return jobs[0]!.padKey === undefined ? work : rows * longest;
}
