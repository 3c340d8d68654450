export interface Spread {
  readonly median: number;
  readonly min: number;
  readonly max: number;
}

export function spreadOf(values: readonly number[]): Spread {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return {
    median: (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2,
    min: sorted[0]!,
    max: sorted.at(-1)!,
  };
}

/** Cuts a series into equal parts, and gives the median of each. A short series repeats its values. */
export function mediansOver(series: readonly number[], parts: number): number[] {
  const length = series.length / parts;
  return Array.from(
    { length: parts },
    (_, part) => spreadOf(series.slice(Math.floor(part * length), Math.ceil((part + 1) * length))).median,
  );
}
