// Describes what a model threw, in terms of its author's files alone.
import { fileURLToPath } from "node:url";
import { inspect, types } from "node:util";
import { ERROR_CODES, type NesoError } from "../../core/error.js";
import { compiledModuleUrl } from "../../platform/package-files.js";
import type { WireError } from "../../workers/protocol.js";
import { LOAD_MARK } from "./model-files.js";

const OUR_FILES = compiledModuleUrl("").href;
const FRAME = /^\s+at /;
const FOREIGN_FRAME = /[ (]node:|evalmachine\.|\((<anonymous>|index \d+)\)$/;
const MARKED_URL = new RegExp(`file://[^\\s?]+\\?${LOAD_MARK}=[\\w-]+`, "g");
const MOST_CAUSES = 3;

export function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

/** Goes by name, because a CommonJS package may have loaded a copy of Neso of its own. */
function isNesoError(value: unknown): value is NesoError {
  return isError(value) && value.name === "NesoError" && ERROR_CODES.includes((value as NesoError).code);
}

export function describeThrown(thrown: unknown, causes = MOST_CAUSES): string {
  if (!isError(thrown)) return inspect(thrown);
  const stack = String(thrown.stack ?? thrown)
    .split("\n")
    .filter((line) => !FRAME.test(line) || !(line.includes(OUR_FILES) || FOREIGN_FRAME.test(line)))
    .join("\n")
    .replace(MARKED_URL, (url) => fileURLToPath(url));
  if (thrown.cause === undefined || causes === 0) return stack;
  return `${stack}\nCaused by ${describeThrown(thrown.cause, causes - 1)}`;
}

/** For a fault in loading, of which some reports show only the first line. */
export function describeWithPlace(thrown: unknown): string {
  const description = describeThrown(thrown);
  const [url, line] = isError(thrown) ? firstPlace(String(thrown.stack)) : [];
  if (url === undefined) return description;
  const place = `${fileURLToPath(url)}:${line}`;
  // Node puts the place and the faulty line in front of a syntax error's stack.
  return `${place}: ${description.startsWith(place) ? String(thrown) : description}`;
}

function firstPlace(stack: string): string[] {
  return new RegExp(`(${MARKED_URL.source}):(\\d+)`).exec(stack)?.slice(1) ?? [];
}

export function toWireError(thrown: unknown, modelName: string): WireError {
  return isNesoError(thrown)
    ? [thrown.code, thrown.message]
    : ["internal", `model '${modelName}' threw ${describeThrown(thrown)}`];
}
