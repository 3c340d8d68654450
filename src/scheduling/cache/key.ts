import { createHash } from "node:crypto";
import type { Task } from "../../backends/contract.js";
import type { Parameters } from "../../core/request.js";
import { type Sliced, visitBytes } from "./slices.js";

/** These decide when a request runs, and not what it answers. */
const SCHEDULING_CONTROLS = new Set(["priority", "timeout"]);

/** With their types, since a model can tell `1`, `1.0` and `"1"` apart. */
function describeParameters(parameters: Parameters | undefined): string[][] {
  if (parameters === undefined) return [];
  return [...parameters]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, value]) => [name, typeof value, Object.is(value, -0) ? "-0" : String(value)]);
}

/**
 * SHA-256 of all that can decide an answer. A JSON description comes first and gives each input's length,
 * so two different requests never make the same bytes.
 */
export function* cacheKey(name: string, version: number, revision: string, task: Task): Sliced<string> {
  const { inputs, outputNames, parameters, controls } = task;
  const description = JSON.stringify([
    name,
    version,
    revision,
    inputs.map((input) => [input.name, input.datatype, input.shape, input.bytes.length]),
    [...outputNames].sort(),
    describeParameters(parameters),
    describeParameters(controls).filter(([control]) => !SCHEDULING_CONTROLS.has(control!)),
  ]);
  const hash = createHash("sha256");
  const pieces = [Buffer.from(description), ...inputs.map(({ bytes }) => bytes)];
  yield* visitBytes(pieces, (bytes) => hash.update(bytes));
  return hash.digest("base64url");
}
