// Each function writes into memory that is known to have room, and returns where its text ends.

import { parseForNarrowing } from "./decimal.js";

const MINUS = 0x2d;
const POINT = 0x2e;
const ZERO = 0x30;
const LETTER_E = 0x65;

export function putAscii(out: Uint8Array, at: number, text: string): number {
  for (let i = 0; i < text.length; i++) out[at + i] = text.charCodeAt(i);
  return at + text.length;
}

function digitCount(n: number): number {
  if (n < 1e5) return n < 100 ? (n < 10 ? 1 : 2) : n < 1e3 ? 3 : n < 1e4 ? 4 : 5;
  return 6 + +(n >= 1e6) + +(n >= 1e7) + +(n >= 1e8) + +(n >= 1e9);
}

const DIGIT_PAIRS = Uint8Array.from(
  { length: 200 },
  (_, i) => ZERO + (i % 2 ? (i >> 1) % 10 : Math.floor(i / 20)),
);

/** Writes the digits of `n`, which is below 2^31, so that they end at `end`. */
function putDigits(out: Uint8Array, end: number, n: number): void {
  let at = end;
  let rest = n | 0;
  while (rest >= 10) {
    const higher = (rest / 100) | 0;
    const pair = 2 * (rest - higher * 100);
    out[--at] = DIGIT_PAIRS[pair + 1]!;
    out[--at] = DIGIT_PAIRS[pair]!;
    if (higher === 0) return;
    rest = higher;
  }
  out[at - 1] = ZERO + rest;
}

/** For any integer that a double holds exactly. */
export function putInteger(out: Uint8Array, at: number, n: number): number {
  const magnitude = Math.abs(n);
  if (magnitude >= 2 ** 31) return putAscii(out, at, String(n));
  out[at] = MINUS;
  const end = at + +(n < 0) + digitCount(magnitude);
  putDigits(out, end, magnitude);
  return end;
}

/** The shortest text of a double, with a point or an exponent so that it is read as one. */
export function formatDouble(x: number): string {
  if (Object.is(x, -0)) return "-0.0";
  return Number.isInteger(x) && Math.abs(x) < 1e21 ? `${x}.0` : String(x);
}

/** Writes `digits * 10^exponent`, in plain notation from 0.0001 up to a thousand million. */
function putDecimal(out: Uint8Array, start: number, digits: number, exponent: number): number {
  const count = digitCount(digits);
  const wholeDigits = count + exponent;
  if (wholeDigits <= 0 && wholeDigits > -4) {
    const end = start + 2 - exponent;
    out[start] = ZERO;
    out[start + 1] = POINT;
    for (let at = start + 2; at < end - count; at++) out[at] = ZERO;
    putDigits(out, end, digits);
    return end;
  }
  const plain = wholeDigits > 0 && wholeDigits <= 9;
  if (plain && exponent >= 0) {
    const point = start + wholeDigits;
    putDigits(out, start + count, digits);
    for (let at = start + count; at < point; at++) out[at] = ZERO;
    out[point] = POINT;
    out[point + 1] = ZERO;
    return point + 2;
  }
  // The digits go one place to the right, and those before the point then move back.
  const point = start + (plain ? wholeDigits : 1);
  const end = start + count + 1;
  putDigits(out, end, digits);
  for (let at = start; at < point; at++) out[at] = out[at + 1]!;
  out[point] = POINT;
  if (plain) return end;
  const letter = count === 1 ? point : end;
  out[letter] = LETTER_E;
  return putInteger(out, letter + 1, wholeDigits - 1);
}

// A float is `significand * 2^power`, and its neighbours are `2^power` away. For each power, these give the
// power of ten in whose units that step measures from 1 to 10, and the step in those units.
const LEAST_POWER = -149;
const UNIT_EXPONENTS = Int8Array.from({ length: 270 }, (_, i) =>
  Math.floor((i + LEAST_POWER) * Math.log10(2)),
);
const STEPS = Float64Array.from(UNIT_EXPONENTS, (unit, i) => 2 ** (i + LEAST_POWER) * Number(`1e${-unit}`));
/** More than the rounding error of a distance in those units. */
const DOUBT = 1e-6;

/** Whether `digits * 10^exponent`, at the very edge of a float's interval, is read as it by every parser. */
function edgeReadsBack(
  digits: number,
  exponent: number,
  significand: number,
  power: number,
  below: number,
): boolean {
  const low = (significand - below) * 2 ** power;
  const high = (significand + 0.5) * 2 ** power;
  const inside = (x: number) => (significand % 2 === 0 ? x >= low && x <= high : x > low && x < high);
  if (exponent >= 0 && high < Number.MAX_SAFE_INTEGER) return inside(digits * 10 ** exponent);
  const text = `${digits}e${exponent}`;
  return inside(parseForNarrowing(text)) && inside(Number(text));
}

/**
 * Writes the fewest digits that lie nearer to the float than to its neighbours. That interval is under ten units
 * wide, so it holds one multiple of ten at most, which is then the shortest; otherwise the nearest unit is.
 * `lopsided` marks a power of two, whose lower neighbour is only half a step away.
 */
function putShortest(
  out: Uint8Array,
  at: number,
  significand: number,
  power: number,
  lopsided: boolean,
): number {
  const step = STEPS[power - LEAST_POWER]!;
  const unit = UNIT_EXPONENTS[power - LEAST_POWER]!;
  const value = significand * step;
  const below = lopsided ? 0.25 : 0.5;

  let digits = (value * 0.1 + 0.5) | 0;
  let exponent = unit + 1;
  const offset = digits * 10 - value;
  const slack = step * (lopsided && offset < 0 ? 0.25 : 0.5) - Math.abs(offset);
  if (slack > DOUBT || (slack > -DOUBT && edgeReadsBack(digits, exponent, significand, power, below))) {
    while (digits % 10 === 0) {
      digits = (digits / 10) | 0;
      exponent++;
    }
    return putDecimal(out, at, digits, exponent);
  }
  digits = (value + 0.5) | 0;
  if (!lopsided || value - digits <= step * below) return putDecimal(out, at, digits, unit);
  if (digits + 1 - value <= step * 0.5) return putDecimal(out, at, digits + 1, unit);
  return putDecimal(out, at, (value * 10 + 0.5) | 0, unit - 1);
}

/** The longest text that `putNarrowFloat` writes. */
export const NARROW_FLOAT_LENGTH = 15;

/** Writes an FP32, FP16 or BF16, given as its bits, as the shortest text that reads back to it. */
export function putNarrowFloat(
  out: Uint8Array,
  start: number,
  bits: number,
  exponentBits: number,
  fractionBits: number,
): number {
  const fullField = (1 << exponentBits) - 1;
  const field = (bits >> fractionBits) & fullField;
  const fraction = bits & ((1 << fractionBits) - 1);
  if (field === fullField && fraction !== 0) return putAscii(out, start, "NaN");
  out[start] = MINUS;
  const at = start + ((bits >> (exponentBits + fractionBits)) & 1);
  if (field === fullField) return putAscii(out, at, "Infinity");
  if (field === 0 && fraction === 0) return putAscii(out, at, "0.0");
  const significand = field === 0 ? fraction : fraction | (1 << fractionBits);
  const power = Math.max(field, 1) - (fullField >> 1) - fractionBits;
  return putShortest(out, at, significand, power, fraction === 0 && field > 1);
}
