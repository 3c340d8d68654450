import { NesoError, quote } from "../../core/error.js";
import { type Compression, isCompression } from "../../wire/compression.js";

export function requestCompression(contentEncoding: string | undefined): Compression | undefined {
  if (contentEncoding === undefined) return undefined;
  const name = contentEncoding.trim().toLowerCase();
  if (name === "" || name === "identity") return undefined;
  if (isCompression(name)) return name;
  throw new NesoError(
    "unsupported",
    `Unsupported Content-Encoding ${quote(name)}: use gzip, deflate or identity`,
  );
}

/** The client's favourite among gzip, deflate and identity. The first listed wins a tie. */
export function responseCompression(acceptEncoding: string | undefined): Compression | undefined {
  if (acceptEncoding === undefined) return undefined;
  let best = "identity";
  let bestWeight = 0;
  for (const offer of acceptEncoding.toLowerCase().split(",")) {
    const [name = "", option = "q=1"] = offer.split(";").map((part) => part.trim());
    const weight = Number(option.replace(/^q\s*=/, ""));
    if (weight > bestWeight && (name === "identity" || isCompression(name)))
      [best, bestWeight] = [name, weight];
  }
  return isCompression(best) ? best : undefined;
}
