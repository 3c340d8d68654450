import { INTEGER_RANGE } from "../../core/datatype.js";
import { type NesoError, quote } from "../../core/error.js";
import { MAX_REQUEST_ITEMS, type Parameters, type ParameterValue } from "../../core/request.js";
import type { Scanner } from "./scanner.js";

const QUOTE = 0x22;
const LEAST_INTEGER = INTEGER_RANGE.INT64![0];
const GREATEST_INTEGER = INTEGER_RANGE.UINT64![1];
const LONGEST_INTEGER = 20;

export function tooManyItems(scanner: Scanner, key: string): NesoError {
  return scanner.fault(`expected at most ${MAX_REQUEST_ITEMS} ${key}, got more at byte ${scanner.at}`);
}

function readNumber(scanner: Scanner, name: string): bigint | number {
  const start = scanner.at;
  const integer = scanner.skipNumber();
  const text = scanner.text(start, scanner.at);
  if (!integer) {
    const value = Number(text);
    if (Number.isFinite(value)) return value;
  } else if (text.length <= LONGEST_INTEGER) {
    const value = BigInt(text);
    if (value >= LEAST_INTEGER && value <= GREATEST_INTEGER) return value;
  }
  throw scanner.fault(`parameter ${quote(name)} does not fit 64 bits, got ${quote(text)} at byte ${start}`);
}

export function readParameterValue(scanner: Scanner, name: string): ParameterValue {
  if (scanner.peek() === QUOTE) return scanner.readString(name);
  if (scanner.atNumber()) return readNumber(scanner, name);
  if (scanner.takeWord("true")) return true;
  if (scanner.takeWord("false")) return false;
  if (scanner.takeWord("NaN")) return NaN;
  if (scanner.takeWord("Infinity")) return Infinity;
  if (scanner.takeWord("-Infinity")) return -Infinity;
  throw scanner.fault(
    `parameter ${quote(name)} has invalid type: expected a boolean, a number or a string, got ${scanner.describeValue()}`,
  );
}

export function addParameter(scanner: Scanner, name: string, parameters: Parameters = new Map()): Parameters {
  scanner.refuseRepeat(name, parameters.get(name));
  return parameters.set(name, readParameterValue(scanner, name));
}

export function readParameters(scanner: Scanner): Parameters {
  const parameters: Parameters = new Map();
  for (let name = scanner.firstKey("parameters"); name !== undefined; name = scanner.nextKey()) {
    if (parameters.size === MAX_REQUEST_ITEMS) throw tooManyItems(scanner, "parameters");
    addParameter(scanner, name, parameters);
  }
  return parameters;
}
