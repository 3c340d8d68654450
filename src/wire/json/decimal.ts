// Exact conversions from decimal, for the numbers that a double's own arithmetic cannot settle.

const scratch = new DataView(new ArrayBuffer(8));

/** No halfway point between two FP32 values has this many significant digits. */
const DIGITS_THAT_MATTER = 150;

/** The sign of `text - x`, for an unsigned JSON number and the normal double that is nearest to it. */
function compare(text: string, x: number): number {
  const [mantissa = "", exponentText = "0"] = text.split(/e/i);
  const [whole = "", fraction = ""] = mantissa.split(".");
  let digits = (whole + fraction).replace(/^0+/, "");
  let exponent = Number(exponentText) - fraction.length;
  if (digits.length > DIGITS_THAT_MATTER) {
    // One last digit stands for all that are cut: it only matters whether any was more than zero.
    exponent += digits.length - DIGITS_THAT_MATTER - 1;
    digits = digits.slice(0, DIGITS_THAT_MATTER) + (/[1-9]/.test(digits.slice(DIGITS_THAT_MATTER)) ? 1 : 0);
  }
  scratch.setFloat64(0, x);
  const binaryExponent = (scratch.getUint16(0) >> 4) - 1075;
  let left = BigInt(digits);
  let right = BigInt(x / 2 ** binaryExponent);
  if (exponent > 0) left *= 10n ** BigInt(exponent);
  else right *= 10n ** BigInt(-exponent);
  if (binaryExponent > 0) right <<= BigInt(binaryExponent);
  else left <<= BigInt(-binaryExponent);
  return left > right ? 1 : left < right ? -1 : 0;
}

/**
 * A double that rounds to the same FP32, FP16 or BF16 as the unsigned number `text` does. The nearest double
 * will do unless it lies halfway between two of those: then it is moved towards the side that `text` is on.
 */
export function parseForNarrowing(text: string): number {
  const x = Number(text);
  scratch.setFloat64(0, x);
  const mayBeHalfway = (scratch.getUint32(4) & 0x0fffffff) === 0 && x > 1e-46 && x < 1e39;
  return mayBeHalfway ? x * (1 + compare(text, x) * 2 ** -50) : x;
}

const SPLITTER = 2 ** 27 + 1;

/** What `a * b` loses by rounding, exactly (Dekker's product). */
function productError(a: number, b: number): number {
  const aHigh = a * SPLITTER - (a * SPLITTER - a);
  const bHigh = b * SPLITTER - (b * SPLITTER - b);
  const aLow = a - aHigh;
  const bLow = b - bHigh;
  return aHigh * bHigh - a * b + aHigh * bLow + aLow * bHigh + aLow * bLow;
}

/** The double nearest to `(high + low) / divisor`, where `low` is tiny; NaN if it is too close to call. */
export function divideExactly(high: number, low: number, divisor: number): number {
  const quotient = high / divisor;
  const remainder = high - quotient * divisor - productError(quotient, divisor) + low;
  const correction = remainder / divisor;
  const doubt = quotient * 2 ** -80;
  const result = quotient + (correction - doubt);
  return result === quotient + (correction + doubt) ? result : NaN;
}
