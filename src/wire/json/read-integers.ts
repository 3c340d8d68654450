import { ELEMENT_SIZE, INTEGER_RANGE } from "../../core/datatype.js";
import type { RunReader } from "./read-run.js";

const SPACE = 0x20;
const COMMA = 0x2c;
const MINUS = 0x2d;
const POINT = 0x2e;
const ZERO = 0x30;
const LETTER_E = 0x65;

/** The greatest magnitude of one sign, as two 32-bit halves. */
function halves(magnitude: bigint): { high: number; low: number } {
  return { high: Number(magnitude >> 32n), low: Number(magnitude & 0xffffffffn) };
}

const LIMITS = new Map(
  Object.entries(INTEGER_RANGE).map(([datatype, [min, max]]) => [
    datatype,
    { negative: halves(-min), positive: halves(max) },
  ]),
);

export const readIntegers: RunReader = (scanner, datatype, out, first, limit) => {
  if (!scanner.atNumber()) return first;
  const bytes = scanner.bytes;
  const size = ELEMENT_SIZE[datatype];
  const limits = LIMITS.get(datatype)!;
  let at = scanner.at;
  let taken = at;
  let index = first;
  while (index < limit) {
    const negative = bytes[at] === MINUS;
    if (negative) at++;
    let digit = bytes[at]! - ZERO;
    if (digit >>> 0 > 9) break;
    // The low half is summed exactly, modulo 2^32, and a double is near enough to give the high half.
    let low = digit;
    let near = digit;
    digit = bytes[++at]! - ZERO;
    if (low !== 0) {
      for (; digit >>> 0 <= 9; digit = bytes[++at]! - ZERO) {
        low = (Math.imul(low, 10) + digit) | 0;
        near = near * 10 + digit;
      }
    }
    if (digit === POINT - ZERO || ((digit + ZERO) | 0x20) === LETTER_E) break;
    let high = near < 2 ** 32 ? 0 : Math.round((near - (low >>> 0)) / 2 ** 32);
    const greatest = negative ? limits.negative : limits.positive;
    if (high > greatest.high || (high === greatest.high && low >>> 0 > greatest.low)) break;
    if (negative) {
      high = (~high + (low === 0 ? 1 : 0)) | 0;
      low = (~low + 1) | 0;
    }

    if (size === 8) {
      out.setInt32(index * 8, low, true);
      out.setInt32(index * 8 + 4, high, true);
    } else if (size === 4) out.setInt32(index * 4, low, true);
    else if (size === 2) out.setInt16(index * 2, low, true);
    else out.setInt8(index, low);

    index++;
    taken = at;
    if (digit !== COMMA - ZERO) break;
    if (bytes[++at] === SPACE) at++;
  }
  scanner.at = taken;
  return index;
};
