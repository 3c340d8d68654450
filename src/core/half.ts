// The two 16-bit float formats. They differ only in how they share 15 bits between exponent and fraction.

const FP16_FRACTION_BITS = 10;
const BF16_FRACTION_BITS = 7;
const SIGN = 0x8000;

const scratch = new DataView(new ArrayBuffer(8));

/** Exact, and much faster than `2 ** exponent`. */
function powerOfTwo(exponent: number): number {
  scratch.setInt32(0, 0, true);
  scratch.setInt32(4, (exponent + 1023) << 20, true);
  return scratch.getFloat64(0, true);
}

function widen(bits: number, fractionBits: number): number {
  const bias = 0x3fff >> fractionBits;
  const field = (bits & 0x7fff) >> fractionBits;
  const fraction = bits & ((1 << fractionBits) - 1);
  let magnitude: number;
  if (field > 2 * bias) magnitude = fraction === 0 ? Infinity : NaN;
  else if (field === 0) magnitude = fraction * powerOfTwo(1 - bias - fractionBits);
  else magnitude = (fraction + (1 << fractionBits)) * powerOfTwo(field - bias - fractionBits);
  return bits & SIGN ? -magnitude : magnitude;
}

/** Doubles from here up have no fraction, so adding it rounds to a whole number, ties to even. */
const ROUNDER = 2 ** 52;

function narrow(x: number, fractionBits: number): number {
  const bias = 0x3fff >> fractionBits;
  const infinity = (2 * bias + 1) << fractionBits;
  if (Number.isNaN(x)) return infinity | (1 << (fractionBits - 1));
  scratch.setFloat64(0, x, true);
  const top = scratch.getUint16(6, true);
  const sign = top & SIGN;
  const exponent = Math.max(((top & 0x7fff) >> 4) - 1023, 1 - bias);
  if (exponent > bias) return sign | infinity;
  const significand = Math.abs(x) * powerOfTwo(fractionBits - exponent) + ROUNDER - ROUNDER;
  // The leading one adds to the exponent field, and so does a carry out of the fraction.
  return sign | (((exponent + bias - 1) << fractionBits) + significand);
}

export function fp16ToNumber(bits: number): number {
  return widen(bits, FP16_FRACTION_BITS);
}

/** The bits of the nearest FP16, ties to even. What is too large becomes an infinity. */
export function numberToFp16(x: number): number {
  return narrow(x, FP16_FRACTION_BITS);
}

export function bf16ToNumber(bits: number): number {
  return widen(bits, BF16_FRACTION_BITS);
}

/** The bits of the nearest BF16, ties to even. What is too large becomes an infinity. */
export function numberToBf16(x: number): number {
  return narrow(x, BF16_FRACTION_BITS);
}
