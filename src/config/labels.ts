import { decodeText } from "./decode-text.js";

/** Line n names class n, so a blank line keeps its place. */
export function parseLabels(bytes: Uint8Array): string[] {
  const lines = decodeText(bytes).split("\n");
  if (lines.at(-1) === "") lines.pop();
  return lines;
}
