import type { ErrorCode } from "../../core/error.js";

export const GRPC_STATUS: Readonly<Record<ErrorCode, number>> = {
  cancelled: 1,
  unknown: 2,
  invalid_argument: 3,
  not_found: 5,
  already_exists: 6,
  permission_denied: 7,
  unsupported: 12,
  internal: 13,
  unavailable: 14,
};

/** Only the transport knows of deadlines. To the engine, one that passes is a cancellation. */
export const DEADLINE_EXCEEDED = 4;

/** Clients drop a call whose trailers pass 8 KB, and would lose the status with it. */
const LONGEST_MESSAGE = 6000;
const NEEDS_NO_ESCAPES = /^[ -$&-~]*$/;

/** Percent-encodes a message, as the grpc-message trailer requires. */
export function encodeStatusMessage(message: string): string {
  // An overloaded server sends thousands of these a second, and nearly all need no escapes.
  if (message.length <= LONGEST_MESSAGE && NEEDS_NO_ESCAPES.test(message)) return message.trim();
  let encoded = "";
  for (const character of message.trim()) {
    if (encoded.length > LONGEST_MESSAGE) return `${encoded}...`;
    const plain = character >= " " && character <= "~" && character !== "%";
    encoded += plain ? character : Buffer.from(character).toString("hex").toUpperCase().replace(/../g, "%$&");
  }
  return encoded;
}
