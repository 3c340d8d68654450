// Fresh large buffers are slow: each page faults on first touch, and the garbage collector runs more.
import { type OwnedBytes, Owner } from "../core/owner.js";

const SMALLEST_POOLED = 4096;
const MOST_IDLE_BYTES = 256 << 20;
const IDLE_MS = 10_000;
const ALIGNMENT = 16;

/** Tests set this, so that bytes read after their release are visibly wrong. */
const POISON = process.env.NESO_POISON_BUFFERS === "1";

const idle = new Map<number, ArrayBufferLike[]>();
let idleBytes = 0;
let usedSinceSweep = false;
let sweeping = false;

export function poison(bytes: Uint8Array): void {
  if (POISON) bytes.fill(0xdb);
}

/** Rounds up to one of four steps between powers of two, so at most a fifth is wasted. */
function capacityFor(size: number): number {
  const step = 2 ** (Math.floor(Math.log2(size)) - 2);
  return Math.ceil(size / step) * step;
}

/** A pool that has gone unused for a while gives its memory back. */
function sweep(): void {
  sweeping = usedSinceSweep;
  usedSinceSweep = false;
  if (sweeping) {
    setTimeout(sweep, IDLE_MS).unref();
  } else {
    idle.clear();
    idleBytes = 0;
  }
}

function recycle(buffer: ArrayBufferLike): void {
  if (idleBytes + buffer.byteLength > MOST_IDLE_BYTES) return;
  idleBytes += buffer.byteLength;
  const stack = idle.get(buffer.byteLength);
  if (stack) stack.push(buffer);
  else idle.set(buffer.byteLength, [buffer]);
  usedSinceSweep = true;
  if (!sweeping) sweep();
}

/** Uninitialised bytes, placed so that the one at offset `alignedAt` is aligned for any datatype. */
export function allocate(size: number, alignedAt = 0): OwnedBytes {
  const padding = (ALIGNMENT - (alignedAt % ALIGNMENT)) % ALIGNMENT;
  if (size < SMALLEST_POOLED) {
    const bytes = Buffer.allocUnsafe(padding + size);
    return { bytes: padding === 0 ? bytes : bytes.subarray(padding), owner: undefined };
  }
  const capacity = capacityFor(size + ALIGNMENT);
  const reused = idle.get(capacity)?.pop();
  if (reused) idleBytes -= capacity;
  const buffer = reused ?? Buffer.allocUnsafeSlow(capacity).buffer;
  const bytes = Buffer.from(buffer, padding, size);
  const owner = new Owner(() => {
    poison(bytes);
    recycle(buffer);
  });
  return { bytes, owner };
}
