import { decodeText } from "./decode-text.js";

/** Line n names class n, so a blank line keeps its place. */
export function parseLabels(bytes: Uint8Array): string[] {
  const lines = decodeText(bytes).split("\n");
  if (lines.at(-1) === "") lines.pop();
  // Trailing blanks are an editor's litter, but a lone space is a class in a text reader's alphabet.
  return lines.map((line) => line.replace(/(?<=[^ \t])[ \t]+$/, ""));
}
