const LONGEST_COMPARED = 100;

/** Edits between two words, where swapping two neighbours counts as one. */
function editDistance(a: string, b: string): number {
  let twoBack: number[] = [];
  let previous = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const replace = previous[j - 1]! + (a[i - 1] === b[j - 1] ? 0 : 1);
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      row[j] = Math.min(previous[j]! + 1, row[j - 1]! + 1, swapped ? twoBack[j - 2]! + 1 : replace, replace);
    }
    twoBack = previous;
    previous = row;
  }
  return previous[b.length]!;
}

/** The candidate that `word` was most likely meant to be, if any is near. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  if (word.length > LONGEST_COMPARED) return undefined;
  const lower = word.toLowerCase();
  let best: string | undefined;
  let bestDistance = Math.max(1, Math.floor(word.length / 3)) + 1;
  for (const candidate of candidates) {
    const other = candidate.toLowerCase();
    const contained = lower.length >= 4 && (other.startsWith(lower) || other.endsWith(lower));
    const distance = Math.min(editDistance(lower, other), contained ? 1.5 : Infinity);
    if (distance < bestDistance) {
      best = candidate;
      bestDistance = distance;
    }
  }
  return best;
}

/** A tail for an error message: `; did you mean 'x'?`, or nothing. */
export function didYouMean(word: string, candidates: Iterable<string>): string {
  const match = nearest(word, candidates);
  return match === undefined ? "" : `; did you mean '${match}'?`;
}
