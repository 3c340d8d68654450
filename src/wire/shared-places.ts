// Where in a client's shared memory a request says that its tensors are, or are to go.
import { quote } from "../core/error.js";
import type { Parameters } from "../core/request.js";

const REGION = "shared_memory_region";
const OFFSET = "shared_memory_offset";
const BYTE_SIZE = "shared_memory_byte_size";

export interface Place {
  readonly region: string;
  readonly offset: number;
  readonly byteSize: number;
}

export interface SharedPlaces {
  /** By position in the request, whose tensors there have no bytes yet. */
  readonly inputs: Map<number, Place>;
  readonly outputs: Map<string, Place>;
}

export function noPlaces(): SharedPlaces {
  return { inputs: new Map(), outputs: new Map() };
}

export function isPlaceParameter(name: string): boolean {
  return name === REGION || name === OFFSET || name === BYTE_SIZE;
}

/** The place that a tensor's parameters give, if any. `fault` makes an error that names the tensor. */
export function readPlace(parameters: Parameters, fault: (message: string) => Error): Place | undefined {
  const region = parameters.get(REGION);
  if (region === undefined) {
    const stray = [OFFSET, BYTE_SIZE].find((name) => parameters.has(name));
    if (stray) throw fault(`'${stray}' needs '${REGION}'`);
    return undefined;
  }
  if (typeof region !== "string") throw fault(`'${REGION}' must be a string, not ${region}`);
  const count = (name: string, fallback?: bigint) => {
    const value = parameters.get(name) ?? fallback;
    if (value === undefined) throw fault(`'${REGION}' needs '${name}'`);
    // Above 2^53 this is inexact, but still beyond every region.
    if (typeof value === "bigint" && value >= 0n) return Number(value);
    throw fault(`'${name}' must be an unsigned integer, not ${quote(String(value))}`);
  };
  return { region, offset: count(OFFSET, 0n), byteSize: count(BYTE_SIZE) };
}
