// A tensor's elements, from JSON text straight into bytes.

import { LENGTH_PREFIX, writeLengthPrefix } from "../../core/byte-strings.js";
import { type Datatype, ELEMENT_SIZE, INTEGER_RANGE } from "../../core/datatype.js";
import type { NesoError } from "../../core/error.js";
import { elementCount, formatShape } from "../../core/tensor.js";
import { allocate, viewOf } from "./memory.js";
import { readFloats } from "./read-floats.js";
import { readIntegers } from "./read-integers.js";
import type { RunReader } from "./read-run.js";
import type { Scanner } from "./scanner.js";
import { unescapeString } from "./text.js";

const QUOTE = 0x22;
const OPEN_ARRAY = 0x5b;
const CLOSE_ARRAY = 0x5d;

const readBoolean: RunReader = (scanner, _datatype, out, index) => {
  if (scanner.takeWord("true")) out.setUint8(index, 1);
  else if (!scanner.takeWord("false")) return index;
  return index + 1;
};

function expectation(datatype: Datatype): string {
  const range = INTEGER_RANGE[datatype];
  if (range !== undefined) return `an integer from ${range[0]} to ${range[1]}`;
  if (datatype === "BOOL") return "true or false";
  if (datatype === "BYTES") return "a string of Unicode text";
  return "a number within its range";
}

function badElement(scanner: Scanner, datatype: Datatype, index: number): NesoError {
  const notString = datatype === "BYTES" && scanner.peek() !== QUOTE;
  const problem = notString
    ? "attempt to access JSON non-string as string"
    : `expected ${expectation(datatype)}`;
  return scanner.fault(
    `Unable to parse 'data': element ${index} does not fit ${datatype}: ${problem}, got ${scanner.describeValue()}`,
  );
}

function wrongCount(scanner: Scanner, start: number, shape: readonly number[]): NesoError {
  scanner.at = start;
  const got = scanner.skipValue();
  return scanner.fault(
    `Unable to parse 'data': Shape does not match true shape of 'data' field: expected ${elementCount(shape)} elements for shape ${formatShape(shape)}, got ${got}`,
  );
}

/** Walks arrays nested in any way, and hands the elements between their brackets to `readRun`. */
function readElements(
  scanner: Scanner,
  datatype: Datatype,
  shape: readonly number[],
  out: DataView,
  readRun: RunReader,
): void {
  const start = scanner.at;
  const count = elementCount(shape);
  let index = 0;
  let depth = 0;
  do {
    const outerDepth = depth;
    while (scanner.take(OPEN_ARRAY)) scanner.checkDepth(++depth);
    const emptyArray = depth > outerDepth && scanner.peek() === CLOSE_ARRAY;
    if (!emptyArray) {
      if (index === count) throw wrongCount(scanner, start, shape);
      const reached = readRun(scanner, datatype, out, index, depth === 0 ? 1 : count);
      if (reached === index) throw badElement(scanner, datatype, index);
      index = reached;
    }
    while (depth > 0 && !scanner.nextItem()) depth--;
  } while (depth > 0);
  if (index < count) throw wrongCount(scanner, start, shape);
}

function checkSize(scanner: Scanner, size: number, allowance: number): void {
  if (size <= allowance) return;
  throw scanner.fault(
    `its size of ${size} bytes exceeds the maximum allowed value: ${allowance} bytes are left of the limit for one request`,
  );
}

/** Two passes: the first checks and measures the strings, so that the second fills memory of the right size. */
function readStrings(scanner: Scanner, shape: readonly number[], allowance: number): Uint8Array {
  const start = scanner.at;
  let size = 0;
  readElements(scanner, "BYTES", shape, scanner.view, (_scanner, _datatype, _out, index) => {
    if (scanner.peek() !== QUOTE) return index;
    const opening = scanner.at;
    const length = scanner.skipString();
    if (length < 0) {
      scanner.at = opening;
      return index;
    }
    size += LENGTH_PREFIX + length;
    return index + 1;
  });
  checkSize(scanner, size, allowance);

  const out = allocate(size);
  const end = scanner.at;
  scanner.at = start;
  for (let to = 0; to < size; ) {
    while (scanner.bytes[scanner.at] !== QUOTE) scanner.at++;
    const next = unescapeString(scanner.bytes, scanner.at, out, to + LENGTH_PREFIX);
    writeLengthPrefix(out, to, next - to - LENGTH_PREFIX);
    to = next;
    scanner.skipString();
  }
  scanner.at = end;
  return out;
}

/**
 * Reads the next value (a flat array, nested arrays or one bare element) into fresh, aligned memory of at most
 * `allowance` bytes.
 */
export function readTensorData(
  scanner: Scanner,
  datatype: Datatype,
  shape: readonly number[],
  allowance: number,
): Uint8Array {
  if (datatype === "BYTES") return readStrings(scanner, shape, allowance);
  const count = elementCount(shape);
  const size = count * ELEMENT_SIZE[datatype];
  checkSize(scanner, size, allowance);
  // Each element takes a digit and a separator at least, so a short text cannot claim much memory.
  if (2 * count > scanner.end - scanner.at) throw wrongCount(scanner, scanner.at, shape);
  const bytes = allocate(size);
  const float = datatype === "FP32" || datatype === "FP64" || datatype === "FP16" || datatype === "BF16";
  const readRun = float ? readFloats : datatype === "BOOL" ? readBoolean : readIntegers;
  readElements(scanner, datatype, shape, viewOf(bytes), readRun);
  return bytes;
}

/** Finds the end of data whose type is not known yet. It is quick because `readTensorData` checks it later. */
export function skipTensorData(scanner: Scanner): void {
  if (scanner.peek() !== OPEN_ARRAY) {
    scanner.skipValue();
    return;
  }
  const { bytes, view, end } = scanner;
  const start = scanner.at;
  let depth = 0;
  for (let at = start; at < end; ) {
    // Four bytes at a time, while none has the bit that brackets have and none is a quote.
    for (; at + 4 < end; at += 4) {
      const four = view.getInt32(at, true);
      if ((four & 0x40404040) | (((four ^ 0x22222222) - 0x01010101) & 0x80808080)) break;
    }
    const byte = bytes[at];
    if (byte === QUOTE) {
      scanner.at = at;
      scanner.skipString();
      at = scanner.at;
      continue;
    }
    at++;
    if (byte === OPEN_ARRAY) depth++;
    else if (byte === CLOSE_ARRAY && --depth === 0) {
      scanner.at = at;
      return;
    }
  }
  // The array never closes, and the careful walk says where it goes wrong.
  scanner.at = start;
  scanner.skipValue();
}
