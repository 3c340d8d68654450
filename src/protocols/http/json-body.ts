import { invalidArgument, messageOf } from "../../core/error.js";
import type { Exchange } from "./exchange.js";
import { bodyTooLarge } from "./infer.js";

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
/** Only strings, which carry a load's files, may be large: millions of objects take JSON.parse many seconds. */
const MOST_STRUCTURE_BYTES = 1 << 20;

function checkStructure(bytes: Uint8Array): void {
  let structure = 0;
  for (let at = 0; at < bytes.length; at++) {
    if (++structure > MOST_STRUCTURE_BYTES) {
      throw invalidArgument(
        `the request's JSON may have at most ${MOST_STRUCTURE_BYTES} bytes outside its strings`,
      );
    }
    if (bytes[at] !== QUOTE) continue;
    for (at++; at < bytes.length && bytes[at] !== QUOTE; at++) if (bytes[at] === BACKSLASH) at++;
  }
}

/** For administrative routes. Only one that takes files has a `limit`. An empty body is an empty object. */
export function readJsonObject(exchange: Exchange, limit?: number): Promise<Record<string, unknown>> {
  return new Promise((resolve) => {
    exchange.readBody({
      bodyLimit: limit ?? MOST_STRUCTURE_BYTES,
      alignedAt: 0,
      tooLarge: (size) =>
        limit === undefined
          ? invalidArgument(
              `a body of ${size} bytes exceeds the maximum allowed value of ${MOST_STRUCTURE_BYTES} for this route`,
            )
          : bodyTooLarge(size, limit),
      received({ bytes }) {
        checkStructure(bytes);
        let value: unknown;
        try {
          value = JSON.parse(new TextDecoder().decode(bytes).trim() || "{}");
        } catch (error) {
          throw invalidArgument(`failed to parse the request JSON buffer: ${messageOf(error)}`);
        }
        if (typeof value !== "object" || value === null || Array.isArray(value)) {
          throw invalidArgument("the request's JSON must be an object");
        }
        resolve(value as Record<string, unknown>);
      },
    });
  });
}
