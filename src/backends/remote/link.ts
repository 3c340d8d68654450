import { ERROR_CODES, NesoError, toNesoError } from "../../core/error.js";
import type { OwnedBytes } from "../../core/owner.js";
import { totalLength } from "../../wire/parts.js";
import type { Payload } from "../../workers/frames.js";
import { type Event, RESPONSE_COST, type WireError, type Work } from "../../workers/protocol.js";

/** How the parts of a worker's server side speak to it. */
export interface Link {
  sendWork(message: Work, payload?: Payload): void;
  sendEvent(message: Event, payload?: Payload): void;
}

/** A stream whose reader takes nothing for this long is ended, since its model may be waiting on it. */
export const STALL_LIMIT_MS = 60_000;

export function responseCost(outputs: readonly OwnedBytes[] | undefined): number {
  return RESPONSE_COST + totalLength(outputs ?? []);
}

export function toWireError(thrown: unknown): WireError {
  const { code, message } = toNesoError(thrown);
  return [code, message];
}

export function fromWireError([code, message]: WireError): NesoError {
  return new NesoError(ERROR_CODES.includes(code) ? code : "internal", String(message));
}
