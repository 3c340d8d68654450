import { invalidArgument, quote } from "../core/error.js";
import type { Parameters, ParameterValue } from "../core/request.js";

const isCount = (value: ParameterValue) => typeof value === "bigint" && value >= 0n;
const isFlag = (value: ParameterValue) => typeof value === "boolean";

/** Parameters that speak to the server, with what each must be. */
const RESERVED = new Map<string, readonly [(value: ParameterValue) => boolean, string]>([
  [
    "sequence_id",
    [(value) => isCount(value) || typeof value === "string", "an unsigned integer or a string"],
  ],
  ["sequence_start", [isFlag, "a boolean"]],
  ["sequence_end", [isFlag, "a boolean"]],
  ["priority", [isCount, "an unsigned integer"]],
  ["timeout", [isCount, "an unsigned integer"]],
]);

export interface SortedParameters {
  readonly parameters: Parameters | undefined;
  readonly controls: Parameters | undefined;
}

/** Parts the model's own parameters from those that speak to the server. */
export function sortParameters(given: Parameters, model: string): SortedParameters {
  let parameters: Parameters | undefined;
  let controls: Parameters | undefined;
  for (const [name, value] of given) {
    if (name.startsWith("triton_")) {
      throw invalidArgument(
        `parameter ${quote(name)} for model '${model}' is refused: names that start with 'triton_' are ` +
          "reserved for Triton usage",
      );
    }
    const rule = RESERVED.get(name);
    if (rule && !rule[0](value)) {
      throw invalidArgument(
        `parameter '${name}' has invalid type for model '${model}': expected ${rule[1]}, got ${quote(String(value))}`,
      );
    }
    if (rule) controls = (controls ?? new Map()).set(name, value);
    else parameters = (parameters ?? new Map()).set(name, value);
  }
  return { parameters, controls };
}
