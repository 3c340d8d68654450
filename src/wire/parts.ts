import type { OwnedBytes } from "../core/owner.js";

/** Below this, copying a piece costs less than giving it a write of its own. */
export const SMALLEST_UNCOPIED = 16_384;

export function totalLength(parts: readonly OwnedBytes[]): number {
  let length = 0;
  for (let i = 0; i < parts.length; i++) length += parts[i]!.bytes.length;
  return length;
}

/** A copy of all the parts, in memory that needs no release. */
export function concatenate(parts: readonly OwnedBytes[]): Buffer {
  const joined = Buffer.allocUnsafe(totalLength(parts));
  let at = 0;
  for (const { bytes } of parts) {
    joined.set(bytes, at);
    at += bytes.length;
  }
  return joined;
}

export function unowned(bytes: Uint8Array): OwnedBytes {
  return { bytes, owner: undefined };
}
