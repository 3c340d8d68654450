// The layout of a BYTES tensor: each element is a 4-byte little-endian length and then its bytes.

export const LENGTH_PREFIX = 4;

function lengthAt(bytes: Uint8Array, at: number): number {
  return (bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16) | (bytes[at + 3]! << 24)) >>> 0;
}

export function writeLengthPrefix(bytes: Uint8Array, at: number, length: number): void {
  bytes[at] = length;
  bytes[at + 1] = length >>> 8;
  bytes[at + 2] = length >>> 16;
  bytes[at + 3] = length >>> 24;
}

/** How many whole elements there are, and whether they fill the bytes exactly. Safe on any input. */
export function countStrings(bytes: Uint8Array): { count: number; complete: boolean } {
  let count = 0;
  let at = 0;
  while (at + LENGTH_PREFIX <= bytes.length) {
    const next = at + LENGTH_PREFIX + lengthAt(bytes, at);
    if (next > bytes.length) break;
    at = next;
    count++;
  }
  return { count, complete: at === bytes.length };
}

/** The offset that lies `count` elements after `start`, in bytes that have been checked. */
export function skipStrings(bytes: Uint8Array, start: number, count: number): number {
  let at = start;
  for (let i = 0; i < count; i++) at += LENGTH_PREFIX + lengthAt(bytes, at);
  return at;
}

/** A view of each element, in bytes that have been checked. */
export function unpackStrings(bytes: Uint8Array): Uint8Array[] {
  const elements: Uint8Array[] = [];
  for (let at = 0; at < bytes.length; ) {
    const end = skipStrings(bytes, at, 1);
    elements.push(bytes.subarray(at + LENGTH_PREFIX, end));
    at = end;
  }
  return elements;
}

const encoder = new TextEncoder();

export function packStrings(elements: readonly (string | Uint8Array)[]): Uint8Array {
  const parts = elements.map((element) => (typeof element === "string" ? encoder.encode(element) : element));
  const bytes = new Uint8Array(parts.reduce((size, part) => size + LENGTH_PREFIX + part.length, 0));
  let at = 0;
  for (const part of parts) {
    writeLengthPrefix(bytes, at, part.length);
    bytes.set(part, at + LENGTH_PREFIX);
    at += LENGTH_PREFIX + part.length;
  }
  return bytes;
}
