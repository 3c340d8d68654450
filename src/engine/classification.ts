// Turns an output into its top classes, as `<score>:<index>[:<label>]`.
import { packStrings } from "../core/byte-strings.js";
import { type Datatype, ELEMENT_SIZE } from "../core/datatype.js";
import { invalidArgument } from "../core/error.js";
import { createTensor, elementCount, type Tensor } from "../core/tensor.js";
import { toTensorValue } from "../core/values.js";
import type { Port } from "./interface.js";

const MAX_CLASSES = 1_000_000;

type Scores = ArrayLike<number | bigint>;

export function checkClassifiable({ name, datatype }: Pick<Port, "name" | "datatype">, model: string): void {
  if (datatype !== "BOOL" && ELEMENT_SIZE[datatype] > 0) return;
  throw invalidArgument(
    `class result not available for output due to unsupported type '${datatype}': ` +
      `output '${name}' of model '${model}' must be numeric`,
  );
}

/** The indexes of a row's `count` highest scores. Ties go to the lower index, and NaN comes last. */
function topIndexes(scores: Scores, start: number, length: number, count: number): number[] {
  const scoreOf = (index: number) =>
    Number.isNaN(scores[start + index]) ? -Infinity : scores[start + index]!;
  const byRank = (a: number, b: number) =>
    scoreOf(a) > scoreOf(b) ? -1 : scoreOf(a) < scoreOf(b) ? 1 : a - b;
  // Candidates gather until there are twice too many, and the worst kept one is then the bar to pass.
  let best: number[] = [];
  let bar: number | bigint | undefined;
  for (let index = 0; index < length; index++) {
    if (bar !== undefined && scoreOf(index) <= bar) continue;
    if (best.push(index) < 2 * count) continue;
    best = best.sort(byRank).slice(0, count);
    bar = scoreOf(best[count - 1]!);
  }
  return best.sort(byRank).slice(0, count);
}

function formatScore(score: number | bigint, datatype: Datatype): string {
  if (typeof score === "bigint" || datatype.includes("INT")) return String(score);
  if (!Number.isFinite(score)) return Number.isNaN(score) ? "nan" : score > 0 ? "inf" : "-inf";
  return Math.abs(score) < 1e21 ? score.toFixed(6) : `${BigInt(score)}.000000`;
}

export function classify(
  tensor: Tensor,
  wanted: number,
  batched: boolean,
  labels: readonly string[],
): Tensor {
  const rows = batched ? tensor.shape[0]! : 1;
  const length = elementCount(tensor.shape) / rows || 0;
  if (length > MAX_CLASSES) {
    throw invalidArgument(
      `output '${tensor.name}' has ${length} elements in a row, and classification takes at most ${MAX_CLASSES}`,
    );
  }
  const count = Math.min(wanted, length);
  if (rows * count > MAX_CLASSES) {
    throw invalidArgument(
      `output '${tensor.name}' would have ${count} classes for each of ${rows} rows, and classification ` +
        `gives at most ${MAX_CLASSES} in all`,
    );
  }
  const scores = toTensorValue(tensor).data as Scores;
  const classes: string[] = [];
  for (let row = 0; row < rows; row++) {
    for (const index of topIndexes(scores, row * length, length, count)) {
      const label = labels[index] ? `:${labels[index]}` : "";
      classes.push(`${formatScore(scores[row * length + index]!, tensor.datatype)}:${index}${label}`);
    }
  }
  return createTensor(tensor.name, "BYTES", batched ? [rows, count] : [count], packStrings(classes));
}
