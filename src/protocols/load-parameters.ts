import { invalidArgument, quote } from "../core/error.js";
import type { LoadOverride } from "../core/host.js";

export const FILE_PREFIX = "file:";

/** The parameters of a load call: `config` as text, and `file:<path>` as bytes. */
export function loadOverride(parameters: Iterable<readonly [string, unknown]>): LoadOverride {
  let config: string | undefined;
  const files = new Map<string, Uint8Array>();
  for (const [name, value] of parameters) {
    if (name === "config" && typeof value === "string") config = value;
    else if (name.startsWith(FILE_PREFIX) && value instanceof Uint8Array)
      files.set(name.slice(FILE_PREFIX.length), value);
    else {
      throw invalidArgument(
        `unexpected load parameter ${quote(name)}: expected 'config' with JSON in a string, or 'file:<path>' with bytes`,
      );
    }
  }
  return { config, files };
}
