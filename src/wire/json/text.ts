// UTF-8 and JSON's string escapes, on bytes.

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const LETTER_U = 0x75;

/** The size of the multi-byte character at `at`, or 0 if it is not valid UTF-8 that ends by `end`. */
export function multiByteSize(bytes: Uint8Array, at: number, end: number): number {
  const lead = bytes[at]!;
  const size = lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
  if (size === 0 || at + size > end) return 0;
  // These bounds keep out overlong forms, surrogates, and code points above U+10FFFF.
  const lowest = lead === 0xe0 ? 0xa0 : lead === 0xf0 ? 0x90 : 0x80;
  const highest = lead === 0xed ? 0x9f : lead === 0xf4 ? 0x8f : 0xbf;
  if (bytes[at + 1]! < lowest || bytes[at + 1]! > highest) return 0;
  for (let i = 2; i < size; i++) if ((bytes[at + i]! & 0xc0) !== 0x80) return 0;
  return size;
}

export function utf8Size(codePoint: number): number {
  return codePoint < 0x80 ? 1 : codePoint < 0x800 ? 2 : codePoint < 0x10000 ? 3 : 4;
}

const SHORT_ESCAPES = new Int8Array(256).fill(-1);
for (const letter of '"\\/bfnrt')
  SHORT_ESCAPES[letter.charCodeAt(0)] = JSON.parse(`"\\${letter}"`).charCodeAt(0);

const HEX_DIGITS = new Int8Array(256).fill(-1);
for (const digit of "0123456789abcdefABCDEF") HEX_DIGITS[digit.charCodeAt(0)] = Number.parseInt(digit, 16);

/** The UTF-16 unit of the `\uXXXX` at `at`; negative if there is none. */
function escapedUnit(bytes: Uint8Array, at: number, end: number): number {
  if (at + 6 > end || bytes[at] !== BACKSLASH || bytes[at + 1] !== LETTER_U) return -1;
  let unit = 0;
  for (let i = 2; i < 6; i++) unit = (unit << 4) | HEX_DIGITS[bytes[at + i]!]!;
  return unit;
}

/** The code point of the escape at `at`, which may be a lone surrogate; negative if it is malformed. */
export function escapedCodePoint(bytes: Uint8Array, at: number, end: number): number {
  if (at + 2 > end) return -1;
  if (bytes[at + 1] !== LETTER_U) return SHORT_ESCAPES[bytes[at + 1]!]!;
  const high = escapedUnit(bytes, at, end);
  if (high < 0xd800 || high > 0xdbff) return high;
  const low = escapedUnit(bytes, at + 6, end);
  return low < 0xdc00 || low > 0xdfff ? high : 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

/** How many bytes of text the escape at `at` takes. */
export function escapeSize(bytes: Uint8Array, at: number, codePoint: number): number {
  return bytes[at + 1] !== LETTER_U ? 2 : codePoint < 0x10000 ? 6 : 12;
}

/** Writes the UTF-8 of the checked string that opens at `at` into `out` at `to`, and returns its end. */
export function unescapeString(bytes: Uint8Array, at: number, out: Uint8Array, to: number): number {
  let from = at + 1;
  let next = to;
  for (let byte = bytes[from]!; byte !== QUOTE; byte = bytes[from]!) {
    if (byte !== BACKSLASH) {
      out[next++] = byte;
      from++;
      continue;
    }
    const codePoint = escapedCodePoint(bytes, from, bytes.length);
    from += escapeSize(bytes, from, codePoint);
    const size = utf8Size(codePoint);
    let shift = 6 * (size - 1);
    out[next++] = size === 1 ? codePoint : (0xf00 >> size) | (codePoint >> shift);
    for (shift -= 6; shift >= 0; shift -= 6) out[next++] = 0x80 | ((codePoint >> shift) & 0x3f);
  }
  return next;
}

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** Below this length a loop is faster than a call into the decoder. */
const SHORT_TEXT = 13;

export function decodeText(bytes: Uint8Array, start: number, end: number): string {
  if (end - start < SHORT_TEXT) {
    let text = "";
    let at = start;
    while (at < end && bytes[at]! < 0x80) text += String.fromCharCode(bytes[at++]!);
    if (at === end) return text;
  }
  return decoder.decode(bytes.subarray(start, end));
}
